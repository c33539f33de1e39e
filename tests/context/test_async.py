import asyncio
import threading

import pytest

from agentq import Agent, Context, Hooks, ToolCall, ToolContext
from agentq.store.connection import Link
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.graphs import failure, line, results, texts


def test_async_nodes_tools_and_hooks_share_one_loop_that_no_context_call_uses_for_redis(start, monkeypatch):
    loops, redis_threads = [], set()

    def spied(real):
        return lambda *arguments: redis_threads.add(threading.current_thread().name) or real(*arguments)

    monkeypatch.setattr(Link, "command", spied(Link.command))
    monkeypatch.setattr(Link, "evaluate", spied(Link.evaluate))
    monkeypatch.setattr(Link, "transaction", spied(Link.transaction))

    async def note():
        loops.append((asyncio.get_running_loop(), threading.current_thread().name))

    async def lookup(ctx: ToolContext) -> str:
        await note()
        ctx.progress("half")
        return f"cancelled={ctx.cancelled}"

    class Noting(Hooks):
        async def after_model(self, ctx, reply):
            await note()

    def greet(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    side = line(greet, name="side")

    async def work(ctx: Context, text: str) -> str:
        await ctx.aonce("note", note)
        await ctx.memory.aset("key", len(ctx.history))
        with ctx.llm.read_session() as llm:
            await llm.acall("Aside.")
        result = await ctx.environment.aexecute_tool(ToolCall(name="lookup"))
        (branch,) = await ctx.abranch([(side, "Branch.")])
        await ctx.aadopt(branch)
        ctx.environment.report_problem("none really")
        await ctx.asleep(0)
        return f"{await ctx.memory.aget('key')} {result.text} {len(ctx.history)} {await ctx.aask('Who?')}"

    graph = line(greet, (work, {"branches": [side]}))
    run = start(graph, "Hi.", model=ScriptedModel(default="Hm."), tools=[lookup], hooks=Noting())
    run.answer(next_pending(run).id, "me")

    assert run.result(60) == "2 cancelled=False 4 me"
    ((loop, thread),) = set(loops)
    assert len(loops) == 5 and loop.is_running()
    assert len(redis_threads) > 1 and thread not in redis_threads


def test_one_nodes_slow_model_call_does_not_stall_another_async_node(local):
    calling, other_ran = threading.Event(), threading.Event()

    def slow(request):
        calling.set()
        return str(other_ran.wait(60))

    async def ask(ctx: Context, text: str) -> str:
        return (await ctx.llm.acall(text)).text

    async def other(ctx: Context, text: str) -> None:
        other_ran.set()

    client = local(Agent("ask", strategy=ask, model=ScriptedModel(slow)), Agent("other", strategy=other))
    run = client.submit("ask", "Go.")
    assert calling.wait(60)
    client.submit("other", "")

    assert run.result(90) == "True"


def test_parallel_async_tools_overlap(start):
    barrier = asyncio.Barrier(3)

    async def meet() -> str:
        await barrier.wait()
        return "met"

    run = start(None, "Go.", model=ScriptedModel([call("meet")] * 3, "Done."), tools=[meet])

    assert [result.text for result in results(run)] == ["met"] * 3


def test_a_blocking_context_call_in_an_async_node_is_refused_with_the_fix(start):
    async def careless(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    assert "await ctx.llm.acall" in failure(start(careless, "Go.", model=ScriptedModel("No."))).message


async def by_gather(*coroutines):
    return await asyncio.gather(*coroutines)


async def by_task_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(coroutine) for coroutine in coroutines]
    return [task.result() for task in tasks]


@pytest.mark.parametrize("together", [by_gather, by_task_group])
def test_context_calls_made_together_keep_their_order_through_suspensions(start, together):
    model = ScriptedModel().on("a", "A").on("b", "B")

    async def work(ctx: Context, text: str) -> str:
        first, _, second, _ = await together(ctx.llm.acall("a"), ctx.asleep(0), ctx.llm.acall("b"), ctx.asleep(0))
        return first.text + second.text

    run = start(work, "", model=model)

    assert run.result(60) == "AB"
    assert (texts(run.history()), len(model.requests)) == (["a", "A", "b", "B"], 2)


@pytest.mark.parametrize("ending", ["time-out", "cancel"])
def test_a_coroutine_that_is_no_longer_wanted_is_cancelled(start, ending):
    began, cancelled = threading.Event(), threading.Event()

    async def hang(text: str) -> str:
        try:
            began.set()
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise

    run = start(line((hang, {"timeout": 1} if ending == "time-out" else {})), "")
    assert began.wait(60)
    if ending == "cancel":
        run.cancel()

    assert cancelled.wait(60)


@pytest.mark.parametrize("error", [ValueError("no good"), SystemExit(3), asyncio.CancelledError()], ids=repr)
def test_whatever_an_async_node_raises_fails_its_run_and_spares_the_loop(start, error):
    async def fragile(ctx: Context, fails: bool) -> str:
        if fails:
            raise error
        return "fine"

    assert type(error).__name__ in failure(start(fragile, True)).message
    assert start(fragile, False).result(60) == "fine"


def test_a_plain_node_may_await_context_calls_on_a_loop_of_its_own(start):
    async def ask(ctx):
        await ctx.asleep(0)
        return (await ctx.llm.acall("Hi.")).text

    def work(ctx: Context, text: str) -> str:
        return asyncio.run(ask(ctx))

    assert start(work, "", model=ScriptedModel("Hello.")).result(60) == "Hello."
