import json

import pytest

from agentq import Agent, Budget, Conflict, NotFound
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, has_results, keys_of, last_results, release
from tests.support.waiting import PATIENCE, until

LASTING = {"clock", "catalogue", "counters", "sequence", "workers", "lanes"}
DAY = 86400


def boss():
    model = ScriptedModel(default=call("echo", input="x" * 600)).when(has_results, last_results)
    return Agent("boss", tools=[echoing().as_tool()], model=model)


def test_a_finished_run_is_kept_for_7_days_and_an_idle_thread_for_30(local):
    client = local(echoing())
    run = client.submit("echo", "x", thread="t")
    run.result(PATIENCE)

    store = client._core.store
    (thread,) = [key for key in keys_of(client) if key.startswith("thread:")]
    kept = [store.redis.ttl(key) for key in (store.key("run", run.id), f"{store.key.namespace}:{thread}")]
    assert [round(seconds / DAY) for seconds in kept] == [7, 30]


def test_what_has_finished_expires_with_its_index_entries_and_what_has_not_stays(local):
    client = local(boss(), run_retention_seconds=0.3, thread_retention_seconds=0.3)
    waiting = client.submit("echo", "hold", thread="busy")
    options = {"tenant": "acme", "metadata": {"a": "b"}, "idempotency_key": "k", "budget": Budget(tokens=10**6)}
    client.submit("boss", "Go.", thread="t", **options)
    client.submit_many("echo", ["a", "b"], **options)

    until(lambda: [run.id for run in client.runs().runs] == [waiting.id])
    with pytest.raises(NotFound, match="expired"):
        until(lambda: client.thread("t", tenant="acme").history() is None)
    assert client.thread("busy").history() == []
    release(waiting)

    until(lambda: keys_of(client) <= LASTING, "every key's expiry")


def test_a_run_and_a_thread_export_as_json(local):
    client = local(boss())
    run = client.submit("boss", "Go.", thread="t", metadata={"a": "b"})
    run.result(PATIENCE)

    exported, thread = json.loads(json.dumps([run.export(), client.thread("t").export()]))

    assert (exported["input"], exported["output"], exported["metadata"]) == ("Go.", "x" * 600, {"a": "b"})
    assert [message["role"] for message in exported["history"]] == ["user", "assistant", "tool", "assistant"]
    assert [exported["events"][place]["type"] for place in (0, -1)] == ["run_started", "run_ended"]
    assert [child["agent"] for child in exported["children"]] == ["echo"]
    assert (thread["history"], [turn["id"] for turn in thread["runs"]]) == (exported["history"], [run.id])


def test_deleting_a_run_or_a_thread_leaves_nothing_of_it_or_its_children(local):
    client = local(boss())
    alone = client.submit("boss", "Go.", idempotency_key="k", tenant="acme", budget=Budget(tokens=10**6))
    turns = [client.submit("boss", "Go.", thread="t"), client.submit("echo", "hold", thread="t")]
    alone.result(PATIENCE)
    until(turns[1].pending)

    for unfinished in (turns[1], client.thread("t")):
        with pytest.raises(Conflict, match="Cancel it first"):
            unfinished.delete()
    with pytest.raises(Conflict, match="child run"):
        client.get(client.runs(parent=alone.id).runs[0].id).delete()
    turns[1].cancel()
    alone.delete()
    client.thread("t").delete()

    assert keys_of(client) <= LASTING
    with pytest.raises(NotFound):
        alone.status()
