import sys
import threading

import pytest

from agentq import Agent, Conflict, Context, InvalidInput, NotFound, Status
from tests.support.runs import echoing, release
from tests.support.waiting import PATIENCE, until


def counted(batch):
    return {str(status): count for status, count in batch.counts().items() if count}


def test_results_come_with_their_keys_as_they_finish(local):
    client = local(echoing())
    batch = client.submit_many("echo", {"slow": "hold", "quick": "x" * 600}, metadata={"job": "night"})
    results = client.batch(batch.id).results(PATIENCE)

    first = next(results)
    until(lambda: counted(batch) == {"succeeded": 1, "waiting": 1})
    release(batch.run("slow"))

    assert [(item.key, item.output) for item in (first, *results)] == [("quick", "x" * 600), ("slow", "released")]
    assert {run.key for run in client.runs(batch=batch.id, metadata={"job": "night"}).runs} == {"slow", "quick"}
    with pytest.raises(NotFound, match="no item 'other'"):
        batch.run("other")


def test_a_batch_larger_than_its_window_runs_every_item_once_and_lets_a_later_batch_by(local):
    gate, seen = threading.Event(), []

    def square(number: int) -> int:
        gate.wait(PATIENCE)
        seen.append(number)
        return number * number

    client = local(Agent("square", strategy=square))
    large, small = client.submit_many("square", range(210)), client.submit_many("square", [-1])
    assert large.run("209").info().waiting_for == ["the earlier items of its batch to start"]
    gate.set()

    assert sorted((int(item.key), item.output) for item in large.results(PATIENCE)) == [(n, n * n) for n in range(210)]
    assert [item.output for item in small.results(PATIENCE)] == [1]
    assert sorted(seen) == list(range(-1, 210))
    assert small.run("0").info().started_at < large.run("209").info().started_at


def test_retry_takes_up_only_the_failed_items(local):
    tries = []

    def flaky(text: str) -> str:
        tries.append(text)
        assert text == "good" or tries.count(text) > 1, "not yet"
        return text

    batch = local(Agent("flaky", strategy=flaky)).submit_many("flaky", ["good", "bad"])
    errors = {item.key: item.error and item.error.code for item in batch.results(PATIENCE)}

    assert (errors, batch.retry()) == ({"0": None, "1": "node_failed"}, 1)
    assert sorted(item.output for item in batch.results(PATIENCE)) == ["bad", "good"]
    assert (counted(batch), sorted(tries)) == ({"succeeded": 2}, ["bad", "bad", "good"])


def test_cancel_ends_the_items_that_have_not_ended(local):
    batch = local(echoing()).submit_many("echo", ["x", *["hold"] * 150])
    batch.run("0").result(PATIENCE)

    assert (batch.cancel(), batch.cancel()) == (150, 0)
    assert counted(batch) == {"succeeded": 1, "cancelled": 150}
    assert sum(item.status is Status.CANCELLED for item in batch.results(PATIENCE)) == 150


def test_cancel_counts_each_item_once_and_misses_none_while_they_change_status(local):
    def restless(ctx: Context, text: str) -> str:
        while True:
            ctx.sleep(0.01)

    client = local(Agent("restless", strategy=restless))
    for _ in range(10):
        batch = client.submit_many("restless", ["x"] * 40)
        until(lambda batch=batch: batch.counts()[Status.WAITING])

        assert batch.cancel() == 40
        assert counted(batch) == {"cancelled": 40}


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["fine", 7], {}, "Item '1': input"),
        ([], {}, "at least one"),
        ("text", {}, "a list of inputs"),
        ({1: "a", "1": "b"}, {}, "Two items"),
        ({"k" * 257: "a"}, {}, "1 to 256"),
        (["a"], {"thread": "t"}, "cannot have a thread"),
    ],
)
def test_a_bad_batch_is_refused_before_any_item_is_submitted(local, inputs, options, message):
    client = local(echoing())

    with pytest.raises(InvalidInput, match=message):
        client.submit_many("echo", inputs, **options)
    assert client.runs().runs == []


def test_a_submit_that_was_cut_short_is_finished_by_the_same_call_and_other_inputs_conflict(local):
    client, inputs, progress = local(echoing()), ["a"] * 150, []
    options = {"idempotency_key": "night", "start_at": 3600}
    with pytest.raises(SystemExit):
        client.submit_many("echo", inputs, on_progress=sys.exit, **options)
    assert len(client.runs(limit=1000).runs) == 100

    batch = client.submit_many("echo", inputs, on_progress=progress.append, **options)

    for other in ([*inputs[1:], "b"], [*inputs, "a"], {"k": "a"}):
        with pytest.raises(Conflict, match="other inputs"):
            client.submit_many("echo", other, **options)
    assert (progress, counted(batch), len(client.runs(limit=1000).runs)) == ([100, 150], {"queued": 150}, 150)
