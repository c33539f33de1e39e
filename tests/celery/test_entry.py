import json
import os
import subprocess
import sys

import pytest

from agentq.core.network import free_port
from tests.support.fleet import ROOT, Fleet
from tests.support.waiting import PATIENCE, until

BESIDE_A_HOST = """
import sys
from celery import Celery, current_app

host = Celery("host")
host.conf.task_default_queue = "theirs"
before = dict(host.conf), set(host.tasks)

from agentq import Client

with Client() as client:
    print(client.submit("shout", "beside").result(90))
assert current_app._get_current_object() is host and (dict(host.conf), set(host.tasks)) == before
assert host.connection().port == int(sys.argv[1]) and "anthropic" not in sys.modules
"""


@pytest.fixture(scope="module")
def desk(redis_url, tmp_path_factory):
    """A worker whose module and environment also hold a host's Celery app, on a broker that is not there."""
    with Fleet(redis_url, tmp_path_factory.mktemp("desk"), lease_seconds=600) as fleet:
        fleet.port = free_port()
        names = ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND")
        fleet.environment |= {f"CELERY_{name}": f"redis://127.0.0.1:{fleet.port}/5" for name in names}
        fleet.start("tests.apps.desk")
        yield fleet


@pytest.fixture(scope="module")
def seen(desk, redis_url):
    command = [sys.executable, ROOT / "tests/apps/plain_celery.py", redis_url, desk.namespace, str(PATIENCE)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"C_FORCE_ROOT": "1"}) as service:
        try:
            for run in until(lambda: desk.client.runs(metadata={"cancel": "me"}).runs):
                desk.client.get(run.id).cancel()
            return json.loads(service.communicate(timeout=PATIENCE)[0])
        finally:
            service.kill()


def test_a_client_and_an_app_live_beside_a_hosts_celery_app_and_its_variables(desk):
    # With so long a lease, no sweep would make up for a message that went to the host's broker.
    command = [sys.executable, "-c", BESIDE_A_HOST, str(desk.port)]
    done = subprocess.run(command, env=os.environ | desk.environment, capture_output=True, text=True, cwd=desk.folder)

    assert (done.stdout, done.stderr, done.returncode) == ("BESIDE!\n", "", 0)


def test_the_tasks_id_is_the_runs_and_its_result_is_the_final_output(desk, seen):
    id, output = seen["plain"]

    assert (output, desk.client.get(id).result(), desk.client.get(id).info().tenant) == ("HI!", "HI!", "acme")


def test_get_raises_when_the_run_fails_is_cancelled_or_is_refused(seen):
    assert seen["failed"] == [["RunFailed", "The node 'execute' failed: Out of stock.", "no_stock"], True]
    assert seen["cancelled"] == ["RunCancelled", "The run was cancelled."]
    assert [refusal[0] for refusal in seen["refused"]] == ["InvalidInput", "NotFound", "InvalidInput"]
    assert "Did you mean 'shout'?" in seen["refused"][1][1]


def test_links_chains_and_chords_go_on_when_the_run_ends(seen):
    assert seen["link"] == ["LINKED!", "LINKED!"]
    assert (seen["chain"], seen["broken chain"][0], seen["chord"]) == ("A!!", "RunFailed", ["A!", "B!"])


def test_two_tasks_with_one_key_get_the_result_of_one_run(desk, seen):
    outputs = [desk.client.get(run.id).result() for run in desk.client.runs(status="succeeded").runs]

    assert (seen["same key"], outputs.count("ONCE!")) == (["ONCE!"] * 2, 1)


def test_a_beat_entry_starts_a_run_each_time(desk, seen):
    assert [(output, desk.client.get(id).result()) for id, output in seen["beat"].items()] == [("TICK!", "TICK!")] * 2
