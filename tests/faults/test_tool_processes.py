"""Processes that users' code starts are plain ones, and end with an abandoned attempt and with their worker."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from agentq import Agent, RunFailed
from agentq.core.processes import starts
from agentq.core.processes.ending import is_alive
from tests.faults import process_facts
from tests.faults.rig import logged
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the marks.")
on_both_pools = pytest.mark.parametrize("pool", ["threads", "prefork"])


def start(fleet, pool="threads", **options):
    return fleet.start("tests.faults.unruly", f"--pool={pool}", "--concurrency=1", **options)[0]


@pytest.fixture
def started(fleet):
    """`started(n)` waits for the next n processes to note their ids. Those that survive the test are killed."""
    file, taken = fleet.folder / "pids", []

    def take(count):
        until(lambda: file.exists() and len(file.read_text().split()) >= len(taken) + count, "the processes starting")
        taken.extend(psutil.Process(int(pid)) for pid in file.read_text().split()[len(taken) :])
        return taken[-count:]

    yield take
    for process in taken:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def all_end(processes):
    until(lambda: not any(map(is_alive, processes)), "the processes ending")


def guardian_of(worker):
    children = filter(is_alive, psutil.Process(worker.pid).children())
    return next((child for child in children if "guardian" in " ".join(child.cmdline())), None)


@on_both_pools
def test_every_way_to_start_a_process_gives_what_it_does_in_plain_python(fleet, pool, tmp_path_factory):
    command = [sys.executable, process_facts.__file__]
    plain = json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("plain"), timeout=PATIENCE))
    start(fleet, pool, fresh=True)

    assert fleet.client.submit("show_processes", "").result(PATIENCE) == plain
    assert fleet.client.submit("ashow_processes", "").result(PATIENCE) == plain["subprocess"]


def test_a_forked_process_ends_at_its_soft_limit_of_cpu_time(fleet):
    start(fleet)

    assert fleet.client.submit("limit_cpu", "").result(PATIENCE) == -signal.SIGXCPU


@on_both_pools
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM"])
def test_even_daemons_outlive_their_step_and_not_their_worker(fleet, started, pool, ending):
    fleet.configure(drain_seconds=0)
    worker = start(fleet, pool)
    fleet.client.submit("leave_daemons", "").result(PATIENCE)
    daemons, guardian = started(3), guardian_of(worker)
    fleet.client.submit("ping", "").result(PATIENCE)
    assert all(map(is_alive, daemons))

    worker.process.send_signal(getattr(signal, ending))

    all_end([*daemons, guardian])


def test_a_worker_ends_nothing_of_its_callers_or_of_another_workers(fleet, started):
    neighbour = start(fleet)
    fleet.client.submit("leave_daemons", "").result(PATIENCE)
    of_the_neighbour = started(3)
    neighbour.freeze()
    # The shell shares its group with the worker, and leaves it a child from before it became one.
    worker = '(sleep 600 & echo $! >> pids; exec "$0" -m celery -q -A tests.faults.unruly worker) & echo $! > worker'
    script = ["sh", "-c", f"echo $$ >> pids; {worker}; exec sleep 600", sys.executable]
    with subprocess.Popen(
        script, cwd=fleet.folder, env=os.environ | fleet.environment, start_new_session=True
    ) as shell:
        try:
            of_the_caller = started(2)
            pid = fleet.client.submit("leave_daemons", "").result(PATIENCE)
            own = [*started(3), guardian_of(psutil.Process(pid))]

            os.kill(pid, signal.SIGKILL)

            all_end(own)
            assert all(map(is_alive, [*of_the_caller, *of_the_neighbour]))
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def test_on_prefork_the_processes_of_a_child_that_dies_end_with_it(fleet, started):
    worker = start(fleet, "prefork")
    child = fleet.client.submit("leave_daemons", "").result(PATIENCE)
    daemons = started(3)

    os.kill(child, signal.SIGKILL)

    all_end(daemons)
    assert worker.alive


def test_a_guardian_that_is_killed_is_replaced(fleet, started):
    worker = start(fleet)
    fleet.client.submit("leave_daemons", "").result(PATIENCE)
    daemons = started(3)

    guardian_of(worker).kill()
    logged(worker, "starts again")
    until(lambda: guardian_of(worker))
    worker.process.kill()

    all_end(daemons)


def test_without_marks_a_worker_still_takes_its_descendants_with_it(fleet, started):
    worker = start(fleet, environment={"TEST_NO_MARKS": "1"})
    fleet.client.submit("start_processes", "run")
    processes, guardian = started(2), guardian_of(worker)
    wakings = guardian.num_ctx_switches().voluntary
    until(lambda: guardian.num_ctx_switches().voluntary > wakings + 3, "the guardian looking")

    worker.process.kill()

    all_end(processes)


@on_both_pools
def test_a_cancel_ends_the_attempts_processes_however_it_started_them(fleet, started, pool):
    worker = start(fleet, pool)
    processes = []

    for way in ("run", "system", "multiprocessing", "asyncio", "to_thread"):
        run = fleet.client.submit("astart_processes" if way in ("asyncio", "to_thread") else "start_processes", way)
        processes += started(2)
        run.cancel()

    all_end(processes)
    assert worker.alive
    if pool == "threads":
        until(lambda: fleet.ledger.count("came back") == 4, "the threads coming back")


def test_so_does_a_time_out(fleet, started):
    start(fleet)
    run = fleet.client.submit("start_in_time", "run")
    processes = started(2)

    with pytest.raises(RunFailed, match="time-out"):
        run.result(PATIENCE)

    all_end(processes)


def test_a_cancel_spares_what_earlier_calls_left_and_helpers_that_later_calls_share(fleet, started):
    start(fleet)
    fleet.client.submit("leave_daemons", "").result(PATIENCE)
    earlier = started(3)
    run = fleet.client.submit("use_helpers", "run")
    own = started(2)

    run.cancel()
    all_end(own)

    helpers = map(psutil.Process, fleet.client.submit("use_helpers", "").result(PATIENCE))
    assert all(map(is_alive, [*earlier, *helpers]))


IMPATIENT = """
import queue, subprocess
from agentq import Agent, App

pids = queue.Queue()

def convert(unused: str) -> None:
    with subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        pids.put(process.pid)

with App(Agent("convert", strategy=convert)).local() as client:
    client.submit("convert", "")
    print(pids.get(timeout=60))
"""


def test_a_script_that_exits_during_a_local_run_leaves_no_process_of_it():
    pid = int(subprocess.check_output([sys.executable, "-c", IMPATIENT], timeout=PATIENCE))

    with suppress(psutil.NoSuchProcess):
        assert not is_alive(psutil.Process(pid))


def test_a_local_runs_cancel_ends_its_process_and_none_of_the_callers(local):
    running = []

    def convert(unused: str) -> None:
        with subprocess.Popen(["sleep", "600"]) as process:
            running.append(process)

    run = local(Agent("convert", strategy=convert)).submit("convert", "")
    until(lambda: running)
    with subprocess.Popen(["sleep", "600"]) as callers:
        run.cancel()

        until(lambda: running[0].returncode == -signal.SIGTERM)
        assert callers.poll() is None
        callers.kill()


def test_a_task_that_later_calls_share_keeps_its_processes_after_the_call_that_made_it_was_cancelled(
    local, monkeypatch
):
    monkeypatch.setattr(starts, "_CLEAN_UP_SECONDS", 0)
    jobs, tasks = asyncio.Queue(), []

    async def serve():
        status = await jobs.get()
        status.set_result(await (await asyncio.create_subprocess_exec("sleep", "0.5")).wait())

    async def convert(role: str) -> int:
        if role == "first":
            tasks.extend([asyncio.create_task(serve()), asyncio.current_task()])
            await asyncio.Event().wait()
        jobs.put_nowait(status := asyncio.Future())
        return await status

    client = local(Agent("convert", strategy=convert))
    first = client.submit("convert", "first")
    until(lambda: tasks)
    first.cancel()
    until(tasks[1].done)

    assert client.submit("convert", "later").result(PATIENCE) == 0


def test_os_system_can_still_be_sent_to_a_process_pool():
    starts.watch()

    assert pickle.loads(pickle.dumps(os.system)) is os.system
