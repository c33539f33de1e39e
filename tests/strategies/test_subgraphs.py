import pytest
from celery.signals import task_prerun

from agentq import Agent, ConfigError, Context, Graph, RunFailed, StorageKey, nodes
from agentq.strategies import (
    RetryResult,
    Verdict,
    parallel_map,
    single_run,
    subgraph,
    subgraph_with_retry,
    subgraph_with_task,
    subgraph_with_verification,
)
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, echo, offered, results, said
from tests.support.waiting import events_of, nodes_of, until

COUNT = StorageKey("count", int)


def count(ctx: Context, text: str) -> str:
    ctx.storage.set(COUNT, (ctx.storage.get(COUNT) or 0) + 1)
    return f"{text}{ctx.storage.get(COUNT)}"


def thinking(request):
    return sum(block["type"] == "thinking" for message in request["messages"] for block in message["content"])


def test_history_and_the_system_prompt_cross_the_boundary_and_tools_model_and_parameters_revert(start):
    def tune(ctx: Context, text: str) -> str:
        ctx.llm.system, ctx.llm.max_tokens, ctx.llm.effort = "Inner.", 99, "low"
        return text

    inner = chain(tune, single_run(), name="inner", tools=[add], model="claude-haiku-5-5")
    model = ScriptedModel("one", call(add, a=1, b=2), "two", "three")

    run = start(chain(single_run(name="before"), inner, single_run(name="after")), model, system="Outer.", tools=[echo])

    assert run.result(60) == "three"
    assert [(r.model, offered(r), r.system, r.max_tokens, r.effort) for r in model.requests] == [
        ("claude-sonnet-5-6", ["echo"], "Outer.", 16_000, None),
        *[("claude-haiku-5-5", ["add"], "Inner.", 99, "low")] * 2,
        ("claude-sonnet-5-6", ["echo"], "Inner.", 16_000, None),
    ]
    assert said(model.requests[-1].messages) == ["Go.", "one", "one", "add()", "=3", "two", "two"]
    assert [thinking(request) for request in start.server.requests] == [0, 0, 1, 0]


def test_one_subgraph_serves_twice_nested_and_in_a_loop_with_one_storage(start):
    once = chain(count, name="once")
    graph = Graph("main")
    looped = graph.add(chain(once, name="looped"))
    graph.start.to(graph.add(once)).to(graph.add(once, name="again")).to(looped)
    looped.to(graph.finish, when=lambda text: text.endswith("4"))
    looped.to(looped)

    run = start(graph, ScriptedModel(), "")

    assert run.result(60) == "1234"
    assert nodes_of(run) == ["once/count", "again/count", "looped/once/count", "looped/once/count"]


def test_steps_are_counted_across_subgraphs_and_branches(start):
    graph = Graph("main", input=str, output=list[str])
    graph.start.to(graph.add(chain(count))).transform(list).to(graph.add(parallel_map("each", count))).to(graph.finish)

    run = start(graph, ScriptedModel(), "ab", max_steps=4)
    with pytest.raises(RunFailed, match="its 4 steps"):
        run.result(60)
    run.retry(max_steps=5)

    assert (run.result(60), run.info().steps) == (["a2", "b2", "12"], 5)


def test_every_node_in_a_subgraph_is_a_celery_task_of_its_own_named_by_its_path(start):
    tasks = []

    def note(task, **unused):
        tasks.append(task.request.shadow)

    retried = subgraph_with_retry("retried", subgraph_with_task("task", str), lambda text: True)
    graph = chain(chain(chain(count, name="inner"), name="outer"), retried, output=RetryResult[str])
    task_prerun.connect(note)
    try:
        start(graph, ScriptedModel(call("finish_task", result="ok"))).result(60)
    finally:
        task_prerun.disconnect(note)

    attempt = "agent.retried.retry.attempt"
    assert [name for name in tasks if name != "agent.dispatch"] == [
        *("agent.outer.inner.count", "agent.retried.retry"),
        *(f"{attempt}.work.ask", "tool.finish_task", f"{attempt}.work.conclude"),
        *(f"{attempt}.keep", f"{attempt}.check", "agent.retried.retry"),
    ]


@pytest.mark.parametrize(("tools", "expected"), [(None, ["add", "echo"]), ([], []), ([add], ["add"])])
def test_a_subgraph_has_all_tools_none_or_a_list_and_a_hidden_tool_does_not_run(start, tools, expected):
    model = ScriptedModel([call(add, a=1, b=2), call(echo, text="x")], "Done.")

    run = start(subgraph("limited", single_run(), tools=tools), model, tools=[add, echo])

    assert run.result(60) == "Done."
    assert offered(model.requests[0]) == [event.tool for event in events_of(run, "tool_started")] == expected
    assert [result.name for result in results(model.requests[1]) if not result.is_error] == expected


def test_tools_that_the_model_chose_are_enforced_and_revert_and_an_invented_name_is_repaired(start):
    chosen = subgraph("chosen", single_run(), choose_tools_for="Do sums.")
    model = ScriptedModel({"tools": ["abacus"]}, {"tools": ["add"]}, call(echo, text="x"), "one", "two")

    run = start(chain(chosen, single_run()), model, tools=[add, echo])

    assert run.result(60) == "two"
    assert "Do sums." in model.requests[0].messages[-1].text
    assert [offered(request) for request in model.requests[2:]] == [["add"], ["add"], ["add", "echo"]]
    assert events_of(run, "tool_started") == []
    assert said(run.history())[:2] == ["Go.", "echo()"]


def test_with_no_tools_to_choose_from_the_model_is_not_asked(start):
    assert start(chain(nodes.choose_tools(str, task="Anything.")), ScriptedModel()).result(60) == "Go."


def test_each_attempt_starts_from_the_context_before_the_first_plus_the_feedback_so_far(start):
    def check(ctx: Context, text: str) -> Verdict:
        assert ctx.history[-1].text == text
        return Verdict(successful=text == "third", feedback=f"<{text}> is wrong")

    def read(ctx: Context, result: RetryResult[str]) -> list:
        return [result, ctx.storage.get(COUNT), len(ctx.history)]

    retry = subgraph_with_retry("retry", chain(count, single_run(), name="work"), check, max_attempts=5)
    model = ScriptedModel("before", "first", "second", "third")

    run = start(chain(single_run(), retry, read, output=list), model)

    assert run.result(60) == [{"output": "third", "success": True, "attempts": 3}, 1, 6]
    opening, before, turn = said(model.requests[-1].messages)
    assert (opening, before, turn.endswith("</feedback>before1")) == ("Go.", "before", True)
    assert 0 < turn.index("&lt;first&gt; is wrong") < turn.index("&lt;second&gt; is wrong")


def test_a_retry_stops_at_max_attempts_in_all_with_the_last_output(start):
    model = ScriptedModel("one", "two", "three")

    run = start(subgraph_with_retry("retry", single_run(), lambda text: False, max_attempts=2), model)

    assert run.result(60) == {"output": "two", "success": False, "attempts": 2}
    assert [said(request.messages) for request in model.requests] == [["Go."], ["Go."]]
    assert said(run.history()) == ["Go.", "two"]


def test_a_verification_can_be_a_retrys_check(start):
    verify = subgraph_with_verification("verify", lambda draft: f"Judge: {draft}")
    model = ScriptedModel(
        "bad", call("finish_task", successful=False, feedback="Longer."), "good", call("finish_task", successful=True)
    )

    run = start(subgraph_with_retry("retry", single_run(), verify), model)

    assert run.result(60) == {"output": "good", "success": True, "attempts": 2}
    assert "Longer." in model.requests[2].messages[-1].text


def test_a_check_that_gives_text_fails_the_run_and_is_not_taken_for_a_yes(start):
    with pytest.raises(RunFailed, match=r"attempt/check.*gave a str"):
        start(subgraph_with_retry("retry", count, lambda text: "yes"), ScriptedModel()).result(60)
    with pytest.raises(ConfigError, match="max_attempts=0"):
        subgraph_with_retry("retry", count, bool, max_attempts=0)


def test_an_agent_as_a_tool_is_counted_in_its_parents_usage_and_cancelled_with_it(start, api):
    def ask(ctx: Context, text: str) -> str:
        return ctx.ask(ctx.llm.call(text).text)

    clerk = Agent("clerk", strategy=ask, model=api(ScriptedModel("Sure?")).claude())
    run = start(single_run(), ScriptedModel(call("clerk", input="Help.")), tools=[clerk.as_tool()])
    until(run.pending)
    (child,) = start.client.runs(agent="clerk").runs

    run.cancel()

    until(lambda: start.client.get(child.id).status() == "cancelled")
    assert (child.parent, run.info().model_calls) == (run.id, 2)
