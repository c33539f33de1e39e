"""Conditions, tool nodes and the model-backed nodes."""

import threading

import pytest

from agentq import Message, RunFailed, ToolResult, tool
from agentq.strategies import (
    END,
    ToolNode,
    default_condition,
    model_plan,
    model_reflect,
    stop_at_budget,
    stop_at_depth,
    stop_when_confident,
)
from agentq.testing import ScriptedModel, call
from tests.strategies.planners.parts import ADD, DONE, add, asks, compiled, playing, reflect, results_of
from tests.support.waiting import PATIENCE, events_of, nodes_of, until

ROUND = ["PLAN", "ACT", "REFLECT"]


@tool
def negate(a: int) -> int:
    return -a


def ended(client):
    run = client.submit("par", "Go.")
    run.result(PATIENCE)
    return run


@pytest.mark.parametrize("condition", [None, stop_at_depth(5), lambda state: default_condition(state)])
def test_default_routing_follows_custom_names(local, condition):
    result = Message.tool([ToolResult(call_id="c", name="add", text="3")])
    nodes = (playing(ADD, result, DONE), "THINK"), (ToolNode([add]), "DO"), (reflect, "REVIEW")

    run = ended(local(compiled(*nodes, condition=condition)))

    assert nodes_of(run) == ["THINK", "DO", "REVIEW", "THINK", "REVIEW", "THINK"]


def test_the_default_condition_looks_only_at_the_last_message(local):
    assert nodes_of(ended(local(compiled(lambda state: [ADD, Message.user("Never mind.")])))) == ["PLAN"]


@pytest.mark.parametrize(
    ("condition", "problem", "code"),
    [
        (lambda state: 1 / 0, "'PLAN'.*ZeroDivisionError", "edge_failed"),
        (lambda state: "ATC", "gave 'ATC'.*Return 'ACT', 'REFLECT' or END", "no_edge"),
        (lambda state: "PLAN", "gave 'PLAN'", "no_edge"),
        (lambda state: None, "gave None", "no_edge"),
    ],
)
def test_a_condition_that_raises_or_names_no_node_fails_the_run(local, condition, problem, code):
    with pytest.raises(RunFailed, match=problem) as failure:
        ended(local(compiled(condition=condition)))

    assert failure.value.code == code


def test_a_condition_is_asked_once_for_each_decision_and_may_take_the_context(local):
    asked = []

    def condition(ctx, state):
        asked.append(ctx.node)
        return END

    ended(local(compiled(condition=condition)))

    assert asked == ["PLAN"]


def test_a_condition_chooses_among_tool_nodes_and_each_runs_only_its_own_tools(local):
    offered = []

    def plan(ctx, state):
        offered.append([tool.name for tool in ctx.llm.tools])
        return asks(call(add, a=1, b=2), call(negate, a=1))

    tools = [(ToolNode([add]), "SMALL"), (ToolNode([add, negate]), "LARGE")]
    run = ended(local(compiled(plan, tools, condition=lambda state: ["SMALL", "LARGE", END][state.rounds])))

    assert nodes_of(run) == ["PLAN", "SMALL", "REFLECT", "PLAN", "LARGE", "REFLECT", "PLAN"]
    assert [result.is_error for result in results_of(run)] == [False, True, False, False]
    assert offered == [["add", "negate"]] * 3


def test_tool_nodes_may_share_a_source_of_tools(local):
    class Source:
        def list_tools(self):
            return [negate]

    tools = [(ToolNode([add, Source()]), "FIRST"), (ToolNode([add, Source()]), "SECOND")]

    (result,) = results_of(ended(local(compiled(playing(asks(call(negate, a=1)), DONE), tools))))

    assert result.text == "-1"


def test_a_tool_that_plan_hid_does_not_run(local):
    def plan(ctx, state):
        ctx.llm.tools = [negate]
        return DONE if state.rounds else ADD

    (result,) = results_of(ended(local(compiled(plan, ToolNode([add, negate])))))

    assert result.is_error and "no tool named 'add'" in result.text


def test_act_with_no_call_to_run_changes_nothing(local):
    run = ended(local(compiled(playing(DONE), condition=lambda state: END if state.rounds else "ACT")))

    assert (nodes_of(run), results_of(run)) == ([*ROUND, "PLAN"], [])


def test_bad_arguments_and_unknown_tools_go_to_the_model(local):
    plan = playing(asks(call(add, a="one", b=2), call("nothing"), call(add, a=1, b=2)), DONE)

    bad, unknown, good = results_of(ended(local(compiled(plan))))

    assert bad.is_error and "a: Input should be a valid integer" in bad.text
    assert unknown.is_error and "no tool named 'nothing'" in unknown.text
    assert (good.is_error, good.text) == (False, "3")


def test_act_runs_its_calls_at_once(local):
    together = threading.Barrier(3)

    def meet() -> int:
        return together.wait(PATIENCE)

    run = ended(local(compiled(playing(asks(*[call("meet")] * 3), DONE), ToolNode([meet]))))

    assert sorted(result.text for result in results_of(run)) == ["0", "1", "2"]


def test_a_sequential_tool_node_starts_no_call_until_the_one_before_has_ended(local):
    @tool(approval=True)
    def pay() -> str:
        return "paid"

    plan = playing(asks(call(pay), call(add, a=1, b=2)), DONE)
    run = local(compiled(plan, ToolNode([pay, add], parallel=False))).submit("par", "Go.")
    run.approve(until(run.pending)[0].id)
    run.result(PATIENCE)

    assert [event.tool for event in events_of(run, "tool_started", "tool_finished")] == ["pay", "pay", "add", "add"]


def test_a_loop_with_no_end_stops_at_max_steps(local):
    with pytest.raises(RunFailed) as failure:
        ended(local(compiled(playing(ADD), max_steps=4)))

    assert failure.value.code == "max_steps"


@pytest.mark.parametrize(
    ("condition", "rounds"),
    [
        (stop_at_depth(0), 0),
        (stop_at_depth(2), 2),
        (stop_at_budget(4), 2),
        (stop_at_budget(3), 1),
        (stop_when_confident(0.5), 2),
        (stop_when_confident(1, otherwise=stop_at_depth(1)), 1),
    ],
)
def test_a_ready_condition_ends_each_run_of_a_thread_at_its_limit(local, condition, rounds):
    def surer(state):
        state.confidence += 0.25

    plan = playing(asks(call(add, a=1, b=2), call(add, a=3, b=4)))
    client = local(compiled(plan, reflecting=surer, condition=condition))

    for _ in range(2):
        run = client.submit("par", "Go.", thread="t")
        assert run.result(PATIENCE)["calls_made"] == 2 * rounds
        assert nodes_of(run) == [*ROUND * rounds, "PLAN"]


def test_the_model_plans_and_reflects_with_thinking_on_and_only_plan_is_streamed(local, api):
    server = api(
        ScriptedModel(
            [call(add, a=1, b=2), call(add, a=3, b=4)],
            {"note": "Too sure.", "confidence": 7},
            {"note": "Two sums so far.", "confidence": 0.4},
            call(add, a=3, b=7),
            {"note": "That is all.", "confidence": 0.9},
            "Ten.",
            "Still ten.",
        )
    )
    client = local(compiled(model_plan("Next?"), reflecting=model_reflect("So?"), model=server.claude(), system="Add."))

    run = client.submit("par", "1 + 2 + 3 + 4?", thread="t")

    assert run.result(PATIENCE) == {"answer": "Ten.", "confidence": 0.9, "rounds": 2, "calls_made": 3}
    assert "".join(event.text for event in events_of(run, "text_delta")) == "Ten."
    assert client.submit("par", "Sure?", thread="t").result(PATIENCE)["answer"] == "Still ten."
    prompts = [request["messages"][-1]["content"][-1]["text"] for request in server.requests]
    assert [prompts[0], prompts[1], *prompts[3:]] == ["1 + 2 + 3 + 4?", "So?", "Next?", "So?", "Next?", "Sure?"]
    assert [bool(request.get("tool_choice")) for request in server.requests] == [0, 1, 1, 0, 1, 0, 0]
    replies = [message for message in server.requests[-1]["messages"] if message["role"] == "assistant"]
    # The repaired reflection was thought out after a reply that the history does not keep.
    assert [reply["content"][0]["type"] == "thinking" for reply in replies] == [1, 0, 1, 1, 1]


def test_hand_written_calls_and_notes_make_valid_requests(local, api):
    server = api(ScriptedModel("Done."))
    stray = Message.tool([ToolResult(call_id="made-up", name="add", text="9")])

    def plan(ctx, state):
        script = [asks(call(add, a=1, b=2), call(add, a=3, b=4)), ADD, stray]
        return script[state.rounds] if state.rounds < 3 else ctx.llm.call()

    ended(local(compiled(plan, model=server.claude())))

    blocks = [block for message in server.requests[0]["messages"] for block in message["content"]]
    assert [block["content"][0]["text"] for block in blocks if block["type"] == "tool_result"] == ["3", "7", "3"]


@pytest.mark.parametrize(
    ("condition", "requests"),
    [
        (stop_at_depth(1), 3),
        (stop_when_confident(0.5), 3),
        (stop_at_depth(9, otherwise=stop_at_budget(2)), 3),
        (stop_at_budget(3), 4),
    ],
)
def test_at_a_limit_the_model_is_asked_for_its_answer(local, api, condition, requests):
    model = ScriptedModel(default=[call(add, a=1, b=2), call(add, a=3, b=4)])
    model.on_containing("Reflect", {"note": "Fine.", "confidence": 0.5}).on_containing("No more tools", "Ten.")
    server = api(model)

    run = ended(local(compiled(model_plan(), reflecting=model_reflect(), condition=condition, model=server.claude())))

    assert (run.result()["answer"], run.result()["calls_made"], len(server.requests)) == ("Ten.", 2, requests)
    assert server.requests[-1]["tool_choice"] == {"type": "none"}
