"""Users' code cannot take a worker down unnoticed: the worker goes on, or it exits and says so."""

import signal
import time
from unittest.mock import MagicMock

import psutil
import pytest

from agentq import RunFailed
from agentq.celery.broker import Broker
from agentq.celery.keeper import EXIT_TOO_MANY_STUCK
from agentq.celery.supervisor import Supervisor
from agentq.store import fleet as presences
from tests.faults.rig import logged
from tests.support.waiting import PATIENCE, until

LEASE = 1
SILENCE = 6 * LEASE


@pytest.fixture
def start(fleet):
    # A worker that has failed must not wait out such a drain.
    fleet.configure(lease_seconds=LEASE, drain_seconds=3600, heartbeat_file=fleet.folder / "beat")

    def start_worker(pool="threads", concurrency=2):
        (worker,) = fleet.start("tests.faults.unruly", f"--pool={pool}", f"--concurrency={concurrency}")
        until((fleet.folder / "beat").exists, "the first heartbeat")
        return worker

    return start_worker


def times_out(run):
    with pytest.raises(RunFailed, match="time-out"):
        run.result(PATIENCE)


def falls_silent(fleet):
    until(lambda: not presences.workers(fleet.store), "its presence lapsing")
    until(lambda: time.time() - (fleet.folder / "beat").stat().st_mtime > 2 * LEASE, "its heartbeat ageing")


@pytest.mark.parametrize("pool", ["threads", "prefork", "solo"])
def test_async_code_runs_on_the_same_worker_after_a_node_has_blocked_the_loop(fleet, start, pool):
    worker = start(pool, concurrency=1)

    times_out(fleet.client.submit("block", ""))

    assert (fleet.client.submit("aping", "").result(PATIENCE) == worker.pid) == (pool != "prefork")
    logged(worker, "in block\n")
    assert worker.alive


def test_and_after_a_hook_has(fleet, start):
    worker = start()
    run = fleet.client.submit("blocking_hook", "")
    until(lambda: fleet.ledger.count("hook blocks"))

    assert fleet.client.submit("aping", "").result(PATIENCE) == run.result(PATIENCE) == worker.pid
    logged(worker, "An on_event hook failed")


def test_a_thread_that_a_timed_out_step_waits_for_does_not_keep_a_stopped_worker(fleet, start):
    worker = start()
    times_out(fleet.client.submit("hang_in_an_executor", ""))

    worker.process.terminate()

    assert worker.process.wait(PATIENCE) == 0
    assert fleet.ledger.count("exit handler") == 1


def test_nor_does_one_that_a_finished_step_left(fleet, start):
    fleet.configure(drain_seconds=0)
    worker = start()
    fleet.client.submit("leave_a_thread", "").result(PATIENCE)

    worker.process.terminate()

    assert worker.process.wait(PATIENCE) == 0
    assert "users-own" in worker.log.read_text()


def test_a_clogged_worker_falls_silent_at_once_finishes_its_steps_and_exits(fleet, start):
    worker = start(concurrency=32)
    healthy = fleet.client.submit("wait", "go on")
    until(lambda: fleet.ledger.count("waiting"))
    for _ in range(33):
        fleet.client.submit("hang_in_an_executor", "")

    logged(worker, "The worker stops")
    falls_silent(fleet)
    assert worker.alive
    fleet.ledger.open("go on")

    assert worker.process.wait(PATIENCE) == EXIT_TOO_MANY_STUCK
    start(concurrency=32)
    healthy.result(PATIENCE)
    assert fleet.ledger.count("waiting") == 1


@pytest.mark.parametrize(
    ("pool", "fault", "status"),
    [
        ("threads", "consumer hangs", EXIT_TOO_MANY_STUCK),
        ("prefork", "consumer hangs", EXIT_TOO_MANY_STUCK),
        ("threads", "consumer breaks", 1),
        ("threads", "no files", 1),
        ("prefork", "no files", 1),
    ],
)
def test_a_worker_that_can_take_no_more_messages_exits_although_a_step_hangs(fleet, start, pool, fault, status):
    fleet.configure(drain_seconds=1)
    worker = start(pool)
    fleet.client.submit("wait", "never")
    until(lambda: fleet.ledger.count("waiting"))

    fleet.ledger.open(fault)
    fleet.client.submit("ping", "")

    assert worker.process.wait(PATIENCE) == status
    falls_silent(fleet)


def test_a_worker_whose_sweep_hangs_in_a_hook_exits(fleet, start):
    fleet.configure(drain_seconds=1)
    worker = start()

    fleet.client.submit("sweep_hook", "never", deadline=1)

    assert worker.process.wait(PATIENCE) == EXIT_TOO_MANY_STUCK
    assert "The thread that sweeps has been stuck" in worker.log.read_text()


def test_a_worker_whose_pool_begins_no_task_exits(fleet, start):
    worker = start("prefork", concurrency=1)
    child = psutil.Process(fleet.client.submit("ping", "").result(PATIENCE))
    # A child that froze before it had reported its last task would be replaced, and the worker would go on.
    with Broker(fleet.store.settings) as app:
        until(lambda: app.control.inspect([worker.name]).active() == {worker.name: []}, "the worker being idle")
        app.disconnect()
    child.suspend()

    fleet.client.submit("ping", "")

    assert worker.process.wait(PATIENCE) == EXIT_TOO_MANY_STUCK


def test_a_worker_in_which_no_thread_can_run_is_killed_and_its_log_shows_the_culprit(fleet, start):
    worker = start()

    fleet.client.submit("keep_the_interpreter", "")

    assert worker.process.wait(PATIENCE) == -signal.SIGKILL
    assert "in keep_the_interpreter" in worker.log.read_text()


def test_the_guardian_watches_before_the_worker_can_take_its_first_step():
    worker = MagicMock()
    worker.app.tick = 3600  # The supervisor's own thread gets no turn.

    Supervisor(worker, keeper=None).start()

    worker.guardian.pulse.assert_called_once()


def test_an_outage_of_redis_is_not_taken_for_being_stuck(rig_on, server):
    rig = rig_on(server.url)
    rig.configure(lease_seconds=LEASE, heartbeat_file=rig.folder / "beat")
    (worker,) = rig.start("tests.faults.unruly")
    rig.client.submit("ping", "").result(PATIENCE)
    until((rig.folder / "beat").exists)

    server.kill()
    began = time.time()
    until(lambda: (rig.folder / "beat").stat().st_mtime > began + SILENCE + 2, "the heartbeat going on")
    server.start()

    assert rig.client.submit("ping", "").result(PATIENCE) == worker.pid
    assert "The worker stops" not in worker.log.read_text()


@pytest.mark.parametrize("pause", ["frozen", "long step on solo"])
def test_a_worker_that_is_only_paused_or_busy_is_not_taken_for_stuck(fleet, start, pause):
    worker = start("threads" if pause == "frozen" else "solo")
    run = fleet.client.submit("wait", "go on")
    until(lambda: fleet.ledger.count("waiting"))
    if pause == "frozen":
        worker.freeze()
    began = time.monotonic()
    until(lambda: time.monotonic() > began + SILENCE + 2)

    worker.thaw()
    fleet.ledger.open("go on")

    run.result(PATIENCE)
    assert fleet.client.submit("ping", "").result(PATIENCE) == worker.pid
    assert "The worker stops" not in worker.log.read_text()
