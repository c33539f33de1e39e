"""The engine's mechanisms, each once. The pages of tests on strategies, clients and faults go deeper."""

import pytest

from agentq import Agent, Budget, Context, Graph, RunFailed, Status, StorageKey, tool
from agentq.testing import ScriptedModel, call
from tests.support.waiting import nodes_of, until


def test_a_suspended_node_gets_its_recorded_results_back(local):
    effects = []
    model = ScriptedModel("one", "two")

    async def chat(ctx: Context, text: str) -> str:
        first = await ctx.llm.acall(text)
        await ctx.aonce("note", lambda: effects.append(first.text))
        try:
            name = await ctx.aask("Who?")
        except BaseException:
            name = "swallowed"
        await ctx.asleep(0.01)
        return f"{first.text} {name} {(await ctx.llm.acall(name)).text}"

    run = local(Agent("chat", strategy=chat, model=model)).submit("chat", "Hello")
    (question,) = until(run.pending)
    assert run.status() is Status.WAITING
    run.answer(question.id, "me")

    assert run.result(60) == "one me two"
    assert (effects, len(model.requests)) == (["one"], 2)
    assert [message.text for message in run.history()] == ["Hello", "one", "me", "two"]


def test_branches_run_on_copies_of_the_context_and_one_can_be_adopted(local):
    seen = StorageKey("seen", int)
    branch = Graph("branch", input=int, output=int)

    @branch.node
    def double(ctx: Context, number: int) -> int:
        ctx.storage.set(seen, number)
        return number * 2

    branch.start.to(double).to(branch.finish)
    graph = Graph("outer", input=int, output=list[int])

    @graph.node(branches=[branch])
    def spread(ctx: Context, count: int) -> list[int]:
        ends = ctx.branch([(branch, number) for number in range(count)])
        ctx.adopt(ends[1])
        return [*(end.output for end in ends), ctx.storage.get_value(seen)]

    graph.start.to(graph.add(branch)).to(spread).to(graph.finish)

    run = local(Agent("outer", strategy=graph)).submit("outer", 2)

    assert run.result(60) == [0, 2, 4, 6, 1]
    assert nodes_of(run) == ["branch/double", *["spread/branch/double"] * 4, "spread"]


def test_a_child_runs_approval_is_given_through_its_parent(local):
    @tool(approval=True)
    def refund(amount: int) -> str:
        return f"refunded {amount}" + "." * 1000

    def last_result(request):
        return request.messages[-1].tool_results[0].text

    clerk = Agent("clerk", tools=[refund], model=ScriptedModel(call(refund, amount=5), last_result))
    boss = Agent("boss", tools=[clerk.as_tool()], model=ScriptedModel(call("clerk", input="Refund."), last_result))
    run = local(boss).submit("boss", "Go.", thread="t")

    run.approve(until(run.pending)[0].id, {"amount": 3})

    assert run.result(60) == "refunded 3" + "." * 1000
    assert run.info().model_calls == 4


def test_a_failed_run_goes_on_from_its_step_and_a_spent_budget_after_a_top_up(local):
    def noop() -> None: ...

    model = ScriptedModel(call("noop"), call("noop"), "Done.")
    run = local(Agent("a", tools=[noop], model=model)).submit("a", "Go.", max_steps=2, budget=Budget(tokens=20))
    with pytest.raises(RunFailed, match="higher max_steps"):
        run.result(60)

    run.retry(max_steps=10)
    until(lambda: any("budget" in reason for reason in run.info().waiting_for))
    assert len(model.requests) == 2
    run.top_up(Budget(tokens=1000))

    assert run.result(60) == "Done."
    assert len(model.requests) == 3
