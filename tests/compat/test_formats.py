"""What an earlier version stored is opened and finished. What a later version stored is left alone."""

import json
from collections import Counter
from pathlib import Path

import pytest

from agentq import Budget, Conflict, Status
from agentq.store import schema
from tests.compat import dumps
from tests.compat.agents import LONG
from tests.support.runs import release
from tests.support.waiting import until


@pytest.mark.parametrize("format", range(1, schema.FORMAT + 1))
def test_a_dump_of_each_format_is_opened_and_finished(fleet, format):
    ids = dumps.restore(fleet.store, Path(__file__).with_name(f"format-{format}.json"))
    client, batch = fleet.client, fleet.client.batch(ids.pop("batch"))
    pipelines = [client.get(ids.pop(name)) for name in ("map", "owes on_end") if format > 1]
    runs = {name: client.get(id) for name, id in ids.items()}

    # With no worker yet.
    assert runs["finished"].result(0) == list(runs["finished"].text())[-1] == "finished done"
    assert [message.role for message in runs["finished"].history()] == ["user", "assistant", "tool", "assistant"]
    assert [run.id for run in client.runs(metadata={"note": "kept"}).runs] == [ids["finished"]]
    assert client.submit("main", "quick:finished", idempotency_key="once").id == ids["finished"]
    assert runs["failed"].info().error.code == "max_steps"
    assert {run.export()["status"] for run in runs.values()} == set(Status) - {Status.CANCELLED}
    for name in ("approval", "second turn"):
        runs[name].approve(runs[name].pending()[0].id)
    runs["question"].answer(runs["question"].pending()[0].id, "me")
    runs["budget"].top_up(Budget(tokens=100_000))
    runs["failed"].retry(max_steps=10)

    fleet.ledger.open("restored")
    fleet.start("tests.compat.agents")

    assert {name: run.result(60) for name, run in runs.items()} == {
        "finished": "finished done",
        "failed": "failed done",
        "approval": "beside done, approval done",
        "question": "1 messages, me, 3 messages",
        "half done": "half done, half done",
        "parent": "child done",
        "branches": "left done, right done, left",
        "budget": "budget done",
        "first turn": "1 messages",
        "second turn": "turn done",
        "third turn": "7 messages",
        "asleep": LONG,
        "queued": "queued done",
    }
    assert {item.key: item.output for item in batch.results(60)} == {"ended": "item done", "running": "item done"}
    assert len(client.thread("talk", tenant="acme").history()) == 8
    unfinished = "slow half, slow child, slow right, slow item, guarded approval, guarded turn, quick queued"
    made = Counter(entry["name"] for entry in fleet.ledger.entries())
    assert made == {"model": 12} | dict.fromkeys(unfinished.split(", "), 1)
    if pipelines:
        release(pipelines[0])
        assert pipelines[0].result(60) == [0, 1, 2]
        until(lambda: all((fleet.folder / f"{run.id} {run.status()}.gate").exists() for run in pipelines))


def test_runs_in_a_newer_format_are_left_alone_and_hold_up_no_other(fleet):
    (first,) = fleet.start("tests.compat.agents")
    first.kill()
    store, redis = fleet.store, fleet.store.redis
    # More than a page of a sweep, in the timers and in a lane.
    newer = [fleet.client.submit("main", "quick:newer", start_at=start) for start in (None, 0.01) for _ in range(101)]
    for run in newer:
        record = json.loads(redis.hget(store.key("run", run.id), "record"))
        redis.hset(store.key("run", run.id), "record", json.dumps(record | {"format": schema.FORMAT + 1}))

    def stored():
        return [redis.hgetall(store.key(name, run.id)) for run in newer for name in ("run", "steps")]

    before = stored()
    timed = fleet.client.submit("main", "quick:timed", start_at=0.01)
    (worker,) = fleet.start("tests.compat.agents")
    assert timed.result(60) == "timed done"
    fleet.client._core.store._send = lambda wakeups: None
    assert fleet.client.submit("main", "quick:unsent").result(60) == "unsent done"

    message = f"stored in format {schema.FORMAT + 1}.*Upgrade agentq"
    for action in (newer[0].status, newer[0].cancel, newer[0].retry, newer[0].delete):
        with pytest.raises(Conflict, match=message):
            action()
    until(lambda: "Upgrade agentq" in worker.log.read_text())
    assert stored() == before
    assert redis.zcard(store.key("timers")) == 101
    assert fleet.ledger.count("quick newer") == 0
    assert len(fleet.client.runs().runs) == 2
