"""Version 0.1 has its own scripts, which know nothing of windows, groups and gates. It shares a Redis with this one."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import pytest

from agentq import Status
from agentq.store import catalogue, figures, steps
from agentq.store.records import Progress
from agentq.store.schema import FORMAT_2, ROOT_STEP
from tests.support import forks
from tests.support.isolation import ROOT
from tests.support.runs import release, waits_for
from tests.support.waiting import PATIENCE, until

COMMIT = "bf30b8a"
FAST, STOPPED = ({"AGENTQ_RATE_LIMITS": json.dumps({"scripted": {"requests_per_minute": n}})} for n in (1800, 1))
SUBMIT = """
import agentq
client = agentq.Client()
ids = [client.submit("echo", number, tenant="old").id for number in range(40)]
ids += [client.submit("spread", 12).id]
print(agentq.__file__, client.submit_many("echo", range(130)).id, *ids)
"""


@pytest.fixture
def old(tmp_path_factory):
    """The variables with which Python imports version 0.1, and the app as `crowd`."""
    return {"PYTHONPATH": str(checkout(tmp_path_factory.getbasetemp() / "old"))}


@cache  # Each module that imports the fixture has a copy of it, and each folder would need its own fork server.
def checkout(folder):
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", "--format=zip", COMMIT, "agentq"], cwd=ROOT, capture_output=True
    )
    if not archive or archive.returncode:
        pytest.skip("The project's history is not here.")
    with zipfile.ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    shutil.copy(Path(__file__).with_name("crowd.py"), folder)
    return folder


def run_old_client(fleet, old, program, *arguments):
    command, variables = [sys.executable, "-c", program, *arguments], fleet.environment | old
    return forks.output_of(command, variables, fleet.folder).split()


def outputs(batch):
    return sorted(item.output for item in batch.results(PATIENCE))


def assert_nothing_is_reserved(fleet):
    until(lambda: not list(fleet.store.redis.scan_iter(fleet.store.key("limit", "*"), 5000)), "no limit being in use")
    until(lambda: not fleet.store.redis.exists(fleet.store.key("lines"), fleet.store.key("windows")), "no line")


def test_old_and_new_workers_finish_the_floods_of_old_and_new_clients(fleet, old):
    fleet.start("crowd", environment=old | FAST)
    fleet.start("tests.compat.crowd", environment=FAST)
    client = fleet.client

    items, chats = client.submit_many("echo", range(130), tenant="new"), client.submit_many("chat", ["Go."] * 80)
    runs = [client.submit("echo", number) for number in range(40)] + [client.submit("spread", 12, tenant="new")]
    source, old_items, *old_runs = run_old_client(fleet, old, SUBMIT)

    assert source.startswith(old["PYTHONPATH"])
    for each in (runs, map(client.get, old_runs)):
        assert [run.result(PATIENCE) for run in each] == [*range(40), 66]
    assert outputs(items) == outputs(client.batch(old_items)) == list(range(130))
    assert outputs(chats) == ["Yes."] * 80
    assert all("Traceback" not in worker.log.read_text() for worker in fleet.workers)
    assert_nothing_is_reserved(fleet)


def test_after_a_roll_back_old_workers_alone_finish_all_that_stands_in_new_lines(fleet, old):
    (first,), client = fleet.start("tests.compat.crowd"), fleet.client
    held = [client.submit("renamed", number) for number in range(12)]
    until(lambda: all(run.pending() for run in held))
    first.kill()
    (second,) = fleet.start("tests.compat.crowd", environment=STOPPED | {"TEST_NODE": "audit"})
    chats = client.submit_many("chat", ["Go."] * 20)
    for run in held:
        release(run)
    for run in held:
        waits_for(run, "held for code that fits")
    until(lambda: chats.counts()[Status.WAITING] == 19)
    second.kill()
    items, runs = client.submit_many("echo", range(130)), [client.submit("echo", number) for number in range(40)]
    fleet.store.redis.delete(fleet.store.key("rate", "scripted"))

    fleet.start("crowd", environment=old)

    assert [run.result(PATIENCE) for run in (*held, *runs)] == [*range(12), *range(40)]
    assert (outputs(items), outputs(chats)) == (list(range(130)), ["Yes."] * 20)
    fleet.start("tests.compat.crowd")
    assert_nothing_is_reserved(fleet)


def test_an_old_client_may_cancel_the_runs_at_the_front_of_new_lines(fleet, old):
    (first,), client = fleet.start("tests.compat.crowd", environment=STOPPED), fleet.client
    chats = [client.submit("chat", "Go.") for _ in range(20)]
    until(lambda: figures.runs_by_status(fleet.store)[Status.WAITING] == 19)
    first.kill()
    runs = [client.submit("echo", number) for number in range(30)]
    keeper = fleet.store.redis.zrange(fleet.store.key("timers"), 0, 0)[0].decode().split()[0]
    cancel = "import agentq, sys\nfor id in sys.argv[1:]: agentq.Client().get(id).cancel()"

    run_old_client(fleet, old, cancel, keeper, runs[8].id, runs[0].id)
    fleet.store.redis.delete(fleet.store.key("rate", "scripted"))
    fleet.start("tests.compat.crowd", environment=FAST)

    assert [run.result(PATIENCE) for run in chats if run.id != keeper] == ["Yes."] * 19
    assert [run.result(PATIENCE) for run in runs[1:8] + runs[9:]] == [*range(1, 8), *range(9, 30)]
    assert_nothing_is_reserved(fleet)


def test_old_workers_leave_steps_in_format_2_in_the_lines_that_they_move(fleet, old):
    (first,), client, store = fleet.start("tests.compat.crowd"), fleet.client, fleet.store
    first.kill()
    raised = client.submit("spread", 3, tenant="t")
    plain = [client.submit("echo", number, tenant="t") for number in range(30)]
    catalogue.publish(store, [catalogue.read(store, "echo").model_copy(update={"format": FORMAT_2})])
    newer = [client.submit("echo", number, tenant="t") for number in range(12)]
    token = steps.look(store, raised.id, ROOT_STEP, "token", "w").step.token
    steps.Committer(store, raised.id, ROOT_STEP, token).record(Progress(format=FORMAT_2))

    (second,) = fleet.start("crowd", environment=old)
    assert [run.result(PATIENCE) for run in plain] == list(range(30))
    assert {run.status() for run in (raised, *newer)} == {Status.QUEUED}
    second.kill()
    fleet.start("tests.compat.crowd")

    assert [run.result(PATIENCE) for run in (raised, *newer)] == [3, *range(12)]
    assert_nothing_is_reserved(fleet)
