"""A team turns the archive on while it still has clients of version 0.1, and runs that this version ended."""

import json

from agentq import Client
from agentq.store import figures
from tests.archive.kit import leave_redis, settle, sql
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.support.runs import echoing
from tests.support.waiting import PATIENCE, until

APP = """
from agentq import Agent, App
from agentq.testing import ScriptedModel, call

helper = Agent("helper", model=ScriptedModel(default="Helped."))
model = ScriptedModel(default=call("helper", input="Help.")).when(lambda message: message.tool_results, "Done.")
app = App(Agent("boss", tools=[helper.as_tool()], model=model))
"""
BEFORE = """
import agentq
client = agentq.Client()
runs = [client.submit("boss", "Go.", tenant="acme", thread=thread) for thread in (None, "t")]
batch = client.submit_many("helper", ["a", "b"])
[run.result(60) for run in runs], list(batch.results(60))
print(runs[0].id, batch.id)
"""
AFTER = """
import agentq
client = agentq.Client()
turn = client.submit("boss", "Again.", tenant="acme", thread="t")
assert turn.result(60) == "Done." and len(client.thread("t", tenant="acme").history()) == 8
assert client.runs(limit=1, after=client.runs(limit=1).next).runs[0].id == turn.id
cancelled, failed = client.submit("helper", "Later.", start_at=600), client.submit("boss", "Go.", max_steps=1)
cancelled.cancel()
list(failed.events(timeout=60))
print(cancelled.id, failed.id)
"""
RETRY = "import agentq, sys\nrun = agentq.Client().get(sys.argv[1])\nrun.retry(max_steps=9)\nprint(run.result(60))"


def test_old_clients_go_on_working_and_all_that_old_code_ended_is_archived(fleet, old):  # noqa: F811
    (fleet.folder / "desk.py").write_text(APP)
    fleet.configure(run_retention_seconds=600)
    (first,) = fleet.start("desk", environment=old)
    earlier, batch = run_old_client(fleet, old, BEFORE)
    assert sum(row.model_calls for row in fleet.client.usage()) == 8
    first.kill()
    url = f"sqlite:///{fleet.folder}/archive.sqlite"
    fleet.start("desk", environment={"AGENTQ_ARCHIVE_URL": url, "AGENTQ_RUN_RETENTION_SECONDS": "20"})

    with Client(fleet.environment["AGENTQ_REDIS_URL"], namespace=fleet.namespace, archive_url=url) as client:
        settle(client)
        cancelled, failed = run_old_client(fleet, old, AFTER)
        until(lambda: client.get(failed)._record().archived)
        assert run_old_client(fleet, old, RETRY, failed) == ["Done."]
        leave_redis(client)

        statuses = dict(sql(client, "SELECT run_id, status FROM agentq_runs"))
        assert (len(statuses), statuses[cancelled], statuses[failed]) == (11, "cancelled", "succeeded")
        assert [thread.name for thread in client.threads().threads] == ["t"]
        assert [item.output for item in client.batch(batch).results(PATIENCE)] == ["Helped."] * 2
        assert len({event.run_id for event in client.get(earlier).events(children=True)}) == 2
        client.get(earlier).delete()
        assert len(client.runs().runs) == 9


def test_a_run_that_ends_beside_an_old_worker_is_kept_from_it(local, tmp_path):

    client = local(echoing(), archive_url=f"sqlite:///{tmp_path}/archive.sqlite")
    store = client._core.store
    seen = store.redis.time()[0] * 1000
    presence = {"name": "old", "queues": "", "agents": "", "concurrency": 1, "seen": seen, "lease": 600_000}
    store.redis.hset(store.key("workers"), "old", json.dumps(presence))

    run = client.submit("echo", "x")
    run.result(PATIENCE)

    until(lambda: run._record().archived)
    assert run._record().format == 2 and not figures.archiving(store).unarchived
