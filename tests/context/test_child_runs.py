"""`ctx.run` and `ctx.map`."""

import itertools
import math
from collections import Counter
from datetime import date
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel, field_validator

from agentq import Agent, Budget, Context, RunFailed, Status, ToolContext, tool
from agentq.store import runs
from agentq.testing import ScriptedModel, call
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE, until


class Line(BaseModel):
    day: date
    amount: Decimal
    extra: Any = None

    @field_validator("amount")
    @classmethod
    def is_positive(cls, amount):
        assert amount > 0
        return amount


def double(line: Line) -> Line:
    if line.amount == 13:
        raise RunFailed("Unlucky.", "unlucky")
    return line.model_copy(update={"amount": line.amount * 2})


def gated(ctx: Context, number: int) -> int:
    ctx.ask(f"May {number} go on?")
    return number


def same(value: Any) -> Any:
    return value


doubler, gate, echo = Agent("double", strategy=double), Agent("gate", strategy=gated), Agent("echo", strategy=same)


def line(amount, extra=None):
    return Line(day=date(2026, 1, 2), amount=amount, extra=extra)


def map_gate(ctx: Context, count: int) -> list[Any]:
    return [item.error.code if item.error else item.output for item in ctx.map(gate, range(count), concurrency=3)]


def children_of(client, run):
    return sorted(client.runs(parent=run.id, limit=1000).runs, key=lambda child: int(child.key or 0))


def asked(run, count):
    return until(lambda: len(pending := run.pending()) == count and pending)


def test_a_child_gets_and_gives_its_values_whole_and_invoke_needs_no_app():
    extra = {"pair": (1, 2), "tags": {"a"}, "far": "x" * 40_000}

    def parent(ctx: Context, _: str) -> bool:
        return ctx.run(doubler, ctx.run("double", ctx.run(doubler, line(1, extra)))) == line(8, extra)

    assert Agent("parent", strategy=parent).invoke("", timeout=PATIENCE) is True


def test_a_bad_item_fails_nothing_else_and_the_items_keep_their_order(local):
    inputs = {"ok": line(1), "fails": line(13), "shape": "no", "nan": math.nan}
    inputs |= {"validator": {"day": "2026-01-02", "amount": -1}, 7: {"day": "2026-01-02", "amount": 2}}

    async def parent(ctx: Context, _: str) -> list[Any]:
        assert await ctx.amap(doubler, []) == []
        items = await ctx.amap(doubler, inputs, concurrency=2)
        return [[i.key, i.status, bool(i.run_id), i.error.code if i.error else int(i.output.amount)] for i in items]

    assert local(Agent("parent", strategy=parent), doubler).submit("parent", "").result(PATIENCE) == [
        ["ok", "succeeded", True, 2],
        ["fails", "failed", True, "unlucky"],
        ["shape", "failed", False, "invalid_input"],
        ["nan", "failed", False, "invalid_input"],
        ["validator", "failed", True, "invalid_input"],
        ["7", "succeeded", True, 4],
    ]


def test_a_map_of_several_pages_with_long_inputs_gives_each_item_its_own_output(start):
    inputs = [f'{number} "é\t\x01' * (5000 if number % 10 == 0 else number) for number in range(45)]

    def parent(ctx: Context, _: str) -> bool:
        return [item.output for item in ctx.map(echo, iter(inputs))] == inputs

    assert start(parent, "", tools=[echo.as_tool()]).result(PATIENCE) is True


def test_only_so_many_items_are_under_way_and_one_can_be_cancelled_alone(local):
    client = local(Agent("parent", strategy=map_gate), gate)
    run = client.submit("parent", 4, tenant="acme", metadata={"night": "1"})
    asked(run, 3)
    started = children_of(client, run)

    assert [(child.key, child.tenant, child.metadata) for child in started] == [
        (key, "acme", {"night": "1"}) for key in "012"
    ]
    assert (run.status(), run.info().running) == (Status.WAITING, [])
    client.get(started[1].id).cancel()
    for question in asked(run, 3):
        run.answer(question.id, "yes")
    assert run.result(PATIENCE) == [0, "cancelled", 2, 3]


def test_a_run_that_waits_for_many_children_counts_them_and_says_what_they_wait_for(local):
    def nap(ctx: Context, seconds: int) -> None:
        ctx.sleep(seconds)

    def parent(ctx: Context, count: int) -> None:
        ctx.map("nap", [3600] * count)

    run = local(Agent("parent", strategy=parent), Agent("nap", strategy=nap)).submit("parent", 11)

    until(lambda: run.info().waiting_for == ["11 child runs", "a sleep"])


def test_a_cancel_ends_the_items_under_way_and_starts_no_more(local):
    client = local(Agent("parent", strategy=map_gate), gate)
    asked(run := client.submit("parent", 50), 3)

    run.cancel()

    assert [child.status for child in children_of(client, run)] == [Status.CANCELLED] * 3


def test_a_map_that_passed_its_deadline_goes_on_where_it_was_when_it_is_retried(local):
    client = local(Agent("parent", strategy=map_gate), gate, lease_seconds=2)
    run = client.submit("parent", 4, deadline=3600)
    asked(run, 3)
    store = client._core.store
    store.redis.zadd(store.key("timers"), {f"{run.id} deadline": 1})
    until(lambda: run.status() is Status.FAILED)

    run.retry()

    for count in (3, 1):
        for question in asked(run, count):
            run.answer(question.id, "yes")
    assert run.result(PATIENCE) == [0, 1, 2, 3]
    assert len(children_of(client, run)) == 4


def test_items_share_their_parents_budget_and_its_class(local):
    chat = Agent("chat", model=ScriptedModel(default="Yes."))

    def parent(ctx: Context, count: int) -> list[str]:
        return [item.output for item in ctx.map(chat, ["Go."] * count, concurrency=1)]

    client = local(Agent("parent", strategy=parent), chat)
    batch = client.submit_many("parent", {"night": 3}, budget=Budget(tokens=1))
    waits_for(run := batch.run("night"), "budget")
    assert run.info().model_calls == 1

    batch.top_up(Budget(tokens=100_000))

    assert run.result(PATIENCE) == ["Yes."] * 3
    assert run.info().model_calls == 3
    started = runs.load_many(client._core.store, [child.id for child in children_of(client, run)])
    assert [(child.top_batch, child.format) for child in started] == [(batch.id, 2)] * 3


def test_a_map_fails_with_a_shared_budget_but_not_with_an_items_own(local):
    tiny = Budget(tokens=1, when_spent="fail")

    def talk(ctx: Context, calls: int) -> int:
        return len([ctx.llm.call("Go.") for _ in range(calls)])

    def parent(ctx: Context, child: str) -> list[Any]:
        return [item.error.code if item.error else item.output for item in ctx.map(child, [1, 2, 1], concurrency=1)]

    model = ScriptedModel(default="Yes.")
    free, capped = Agent("free", strategy=talk, model=model), Agent("capped", strategy=talk, model=model, budget=tiny)
    client = local(Agent("parent", strategy=parent), free, capped)
    own = client.submit("parent", "capped", budget=Budget(tokens=10**6, when_spent="fail"))
    shared = client.submit("parent", "free", budget=tiny)

    assert own.result(PATIENCE) == [1, "budget_spent", 1]
    with pytest.raises(RunFailed, match="2 of a map's items left") as caught:
        shared.result(PATIENCE)
    assert caught.value.code == "budget_spent"
    shared.top_up(Budget(tokens=10**6))
    shared.retry()
    assert (shared.result(PATIENCE), shared.info().model_calls) == ([1, 2, 1], 4)


def test_a_retry_starts_anew_only_the_child_whose_failure_was_not_handled(local):
    calls = Counter()

    def shaky(name: str) -> str:
        calls[name] += 1
        if name == "handled" or (name == "fatal" and calls[name] < 3):
            raise RunFailed("Not now.", "not_now")
        return name

    def parent(ctx: Context, _: str) -> list[str]:
        try:
            ctx.run("shaky", "handled")
        except RunFailed as error:
            code = error.code
        return [code, ctx.run("shaky", "fine"), ctx.run("shaky", "fatal")]

    run = local(Agent("parent", strategy=parent), Agent("shaky", strategy=shaky)).submit("parent", "")
    for _ in range(2):
        with pytest.raises(RunFailed, match=r"child run \w+ of the agent 'shaky' failed.*Not now") as caught:
            run.result(PATIENCE)
        assert caught.value.code == "not_now"
        run.retry()

    assert run.result(PATIENCE) == ["not_now", "fine", "fatal"]
    assert calls == {"handled": 1, "fine": 1, "fatal": 3}


def test_tools_start_child_runs_unless_they_run_at_most_once(local):
    @tool
    def total(ctx: ToolContext) -> int:
        return sum(item.output for item in ctx.map(echo, [1, 2, 3]))

    @tool
    async def one(ctx: ToolContext) -> str:
        return await ctx.arun(echo, "one")

    @tool(at_most_once=True)
    def careful(ctx: ToolContext) -> str:
        return ctx.run(echo, "never")

    model = ScriptedModel([call(total), call(one), call(careful)], "Done.")
    run = local(Agent("parent", tools=[total, one, careful], model=model), echo).submit("parent", "Go.")

    assert run.result(PATIENCE) == "Done."
    first, second, third = (result.text for result in run.history()[2].tool_results)
    assert (first, second) == ("6", "one")
    assert "at most once cannot start a child run" in third


fresh = itertools.count()


@pytest.mark.parametrize(
    ("mistake", "code", "message"),
    [
        (lambda ctx: ctx.run(gate, 1), "node_failed", r"No agent is named 'gate'.*add it to App"),
        (lambda ctx: ctx.run(same, 1), "node_failed", "needs an Agent or the name of one"),
        (lambda ctx: ctx.run(doubler, "no"), "node_failed", "input: 'no' is not of type 'object'"),
        (lambda ctx: ctx.map(echo, "abc"), "node_failed", "got a str. For one, use ctx.run"),
        (lambda ctx: ctx.map(echo, {1, 2}), "node_failed", "Pass sorted"),
        (lambda ctx: ctx.map(echo, {1: 1, "1": 1}), "node_failed", "keys of ctx.map must differ"),
        (lambda ctx: ctx.map(echo, [1], concurrency=0), "node_failed", "from 1 to 1,000"),
        (lambda ctx: ctx.map(echo, itertools.count()), "fan_out_too_large", "limit of 50,000"),
        (lambda ctx: ctx.map(echo, [next(fresh)]), "replay_mismatch", r"inside ctx.once"),
    ],
)
def test_a_mistake_fails_the_run_and_names_the_fix(local, mistake, code, message):
    def parent(ctx: Context, _: str) -> None:
        mistake(ctx)

    with pytest.raises(RunFailed, match=message) as caught:
        local(Agent("parent", strategy=parent), echo, doubler).submit("parent", "").result(PATIENCE)
    assert caught.value.code == code
