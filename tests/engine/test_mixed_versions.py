"""Runs of different versions and retentions, side by side."""

import json

import pytest

from agentq import Agent, Conflict, Status
from agentq.store import controls, schema
from agentq.testing import ScriptedModel


def test_an_event_type_from_a_later_version_is_passed_over(local):
    client = local(Agent("a", model=ScriptedModel("hi")))
    run, store = client.submit("a", "go"), client._core.store
    known = list(run.events(timeout=20))
    for kind in ["later"] * 600 + ["run_retried"]:
        store.redis.xadd(
            store.key("events", run.id), {"type": kind, "step": "", "node": "", "attempt": 1, "data": "{}"}
        )
    assert [event.type for event in run.events()] == [event.type for event in known] + ["run_retried"]


def make_newer(store, run):
    record = json.loads(store.redis.hget(store.key("run", run.id), "record"))
    store.redis.hset(store.key("run", run.id), "record", json.dumps(record | {"format": schema.FORMAT + 1}))
    return lambda: store.redis.hset(store.key("run", run.id), "record", json.dumps(record))


def test_a_newer_run_leaves_no_other_half_cancelled(local):
    client = local(Agent("a", model=ScriptedModel(default="done")))
    store = client._core.store
    older, newer = (client.submit("a", "go", start_at=3600) for _ in range(2))
    restore = make_newer(store, newer)
    with pytest.raises(Conflict):
        controls.cancel_all(store, [older.id, newer.id], "Stop.")
    restore()
    newer.cancel()
    # It has left the timers, so unless it is cancelled it waits for ever.
    assert older.status() is Status.CANCELLED


def test_a_deadline_ahead_of_a_newer_run_loses_no_timer(local):
    client = local(Agent("a", model=ScriptedModel(default="done")), lease_seconds=2)
    store = client._core.store
    timed = client.submit("a", "go", start_at=3600)
    first = client.submit("a", "go", thread="t", start_at=3600, deadline=7200)
    restore = make_newer(store, second := client.submit("a", "go", thread="t"))
    store.redis.zadd(store.key("timers"), {f"{timed.id} 0": 1, f"{first.id} deadline": 2})
    assert timed.result(60) == "done"
    restore()
    assert second.result(30) == "done"


def test_a_thread_keeps_its_texts_as_long_as_any_of_its_runs(local):
    long = Agent("long", model=ScriptedModel("x" * 600), retention=3600)
    short = Agent("short", model=ScriptedModel("hi"), retention=0.5)
    client = local(long, short, thread_retention_seconds=1)
    kept = client.submit("long", "go", thread="t")
    client.submit("short", "go", thread="t").result(60)
    store = client._core.store
    assert store.redis.ttl(store.key("texts", kept._record().space)) > 3000
