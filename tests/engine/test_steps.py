"""Step limits, retries, time-outs and failures of a node."""

import sys
import threading

import pytest
from pydantic import BaseModel, Field

from agentq import Agent, Context, Graph, RunFailed, StorageKey
from agentq.testing import ScriptedModel
from tests.support.graphs import failure, line
from tests.support.waiting import events_of, nodes_of


def step(number: int) -> int:
    return number + 1


def counting_to(limit):
    graph = Graph("count", input=int, output=int)
    inner = graph.start.to(graph.add(line(step, input=int, output=int, name="inner")))
    inner.to(graph.finish, when=lambda number: number >= limit)
    inner.to(inner)
    return graph


def test_max_steps_counts_nodes_across_subgraphs_and_a_retry_goes_on_from_there(start):
    assert start(counting_to(3), 0, max_steps=3).result(60) == 3
    run = start(counting_to(4), 0, max_steps=3)

    error = failure(run)
    assert (error.code, len(nodes_of(run))) == ("max_steps", 3)
    assert "its 3 steps. Retry it with a higher max_steps" in error.message

    run.retry(max_steps=4)
    assert run.result(60) == 4
    assert nodes_of(run) == ["inner/step"] * 4


def test_the_default_limit_is_200(start):
    run = start(counting_to(1000), 0)

    assert (failure(run).code, run.info().steps) == ("max_steps", 200)


def test_a_threads_next_run_counts_from_zero(local):
    client = local(Agent("agent", strategy=counting_to(2), max_steps=2))

    assert [client.submit("agent", 0, thread="t").result(60) for _ in range(2)] == [2, 2]


def test_a_node_that_is_entered_again_is_one_step(start):
    def doze(ctx: Context, text: str) -> str:
        ctx.sleep(0)
        ctx.sleep(0)
        return text

    assert start(doze, "z", max_steps=1).result(60) == "z"


def test_an_exception_fails_the_run_at_once_and_its_traceback_is_in_no_event(start):
    entries = []

    def fragile(text: str) -> str:
        entries.append(text)
        raise ValueError("no good")

    run = start(line(fragile), "x")

    error = failure(run)
    assert (error.code, error.message) == ("node_failed", "The node 'fragile' failed: ValueError: no good")
    assert (entries, run.info().error.node) == (["x"], "fragile")
    assert "in fragile" in run.info().error.traceback and "Traceback" not in str(run.export()["events"])


def test_a_retried_node_keeps_its_model_calls_and_loses_its_writes(start):
    key, model = StorageKey("key", int), ScriptedModel("Paid for once.")

    def flaky(ctx: Context, text: str) -> str:
        assert not ctx.storage.contains(key)
        ctx.storage.set(key, ctx.attempt)
        reply = ctx.llm.call(text)
        if ctx.attempt == 1:
            raise ConnectionError("try again")
        return reply.text

    def read(ctx: Context, text: str) -> str:
        return f"{text} {ctx.storage.get(key)} {len(ctx.history)}"

    run = start(line((flaky, {"retries": 1}), read), "Go.", model=model)

    assert run.result(60) == "Paid for once. 2 2"
    assert len(model.requests) == 1
    assert [event.reason for event in events_of(run, "step_retried")] == ["ConnectionError: try again"]


def test_retries_run_out(start):
    def broken(ctx: Context, text: str) -> str:
        raise ValueError(f"attempt {ctx.attempt}")

    assert failure(start(line((broken, {"retries": 1})), "x")).message.endswith("attempt 2")


def test_a_node_can_fail_the_run_with_its_own_code_which_is_not_retried(start):
    def refuse(text: str) -> str:
        raise RunFailed("Out of stock.", "out_of_stock")

    run = start(line((refuse, {"retries": 3})), "x")

    assert (failure(run).code, events_of(run, "step_retried")) == ("out_of_stock", [])


def test_a_time_out_is_retried_then_fails_and_the_late_attempts_commit_nothing(start):
    release, left, effects = threading.Event(), threading.Semaphore(0), []

    def stuck(ctx: Context, text: str) -> str:
        try:
            release.wait(60)
            ctx.memory.set("late", True)
            effects.append("went on")
            return text
        finally:
            left.release()

    run = start(line((stuck, {"timeout": 0.1, "retries": 1})), "x")
    error = failure(run)
    release.set()

    assert (error.code, len(events_of(run, "step_retried"))) == ("step_timeout", 1)
    assert "'stuck' failed: It did not finish within its time-out of 0.1 s" in error.message
    assert left.acquire(timeout=60) and left.acquire(timeout=60)
    assert (effects, nodes_of(run), run._store.redis.keys(f"{run._store.key.namespace}:memory:*")) == ([], [], [])


def test_time_spent_waiting_does_not_count_towards_a_time_out(start):
    def doze(ctx: Context, text: str) -> str:
        ctx.sleep(2.2)
        return text

    assert start(line((doze, {"timeout": 2})), "z").result(60) == "z"


class Hidden(BaseModel):
    secret: str = Field(exclude=True)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        (int, "many", "It gave a str for int"),
        (str, None, "It gave a NoneType for str"),
        (str, "\ud800", "It gave a str for str"),
        (bytes, b"\xff", "cannot be stored"),
        (Hidden, Hidden(secret="s"), "secret"),
    ],
    ids=["wrong type", "no return", "surrogate", "binary", "excluded field"],
)
def test_an_output_that_does_not_fit_or_cannot_be_read_back_fails_its_node(start, kind, value, message):
    def give(text: str) -> kind:
        return value

    run = start(line(give, output=kind), "x")
    error = failure(run)

    assert (error.code, run.info().error.node) == ("invalid_output", "give")
    assert message in error.message


def test_a_node_that_exits_fails_its_run_and_the_worker_lives(start):
    def leave(text: str) -> str:
        sys.exit(3)

    assert "SystemExit(3)" in failure(start(line(leave), "x")).message
    assert start(counting_to(1), 0).result(60) == 1
