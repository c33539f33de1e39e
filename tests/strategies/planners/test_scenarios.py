"""The node orders that were recorded from PyAgenity, in plan_act_reflect.json."""

import json
import threading
from pathlib import Path

import pytest

from agentq import Message, ToolResult, tool
from agentq.strategies import END, ToolNode
from agentq.testing import call
from tests.strategies.planners.parts import ADD, DONE, add, asks, compiled, playing, reflect, results_of
from tests.support.waiting import PATIENCE, events_of, nodes_of, until

RECORDED = json.loads(Path(__file__).with_name("plan_act_reflect.json").read_text())["scenarios"]


def finished(client, **options):
    run = client.submit("par", "Go.", **options)
    assert run.result(PATIENCE)
    return run


def no_tools(local):
    return [finished(local(compiled(playing(DONE))))]


def one_tool(local):
    run = finished(local(compiled()))
    assert [result.text for result in results_of(run)] == ["3"]
    return [run]


def two_parallel_tools(local):
    go = threading.Event()

    @tool
    def slow() -> str:
        return "slow" if go.wait(PATIENCE) else "never released"

    agent = compiled(playing(asks(call(slow), call(add, a=1, b=2)), DONE), ToolNode([slow, add]))
    run = local(agent).submit("par", "Go.")
    (first,) = until(lambda: events_of(run, "tool_finished"))
    go.set()
    run.result(PATIENCE)
    assert (first.tool, [result.text for result in results_of(run)]) == ("add", ["slow", "3"])
    return [run]


def two_rounds(local):
    return [finished(local(compiled(playing(ADD, ADD, DONE))))]


def last_message_from_tool(local):
    result = Message.tool([ToolResult(call_id="made-up", name="add", text="3")])
    return [finished(local(compiled(playing(result, DONE))))]


def empty_tool_call_list(local):
    return [finished(local(compiled(playing(Message.assistant("Done.", tool_calls=[])))))]


def custom_condition_budget(local):
    def budget(state):
        return END if sum(message.role == "tool" for message in state.messages) >= 2 else "ACT"

    return [finished(local(compiled(playing(ADD), condition=budget)))]


def custom_names_with_condition(local):
    agent = compiled(
        (playing(ADD, DONE), "THINK"),
        (ToolNode([add]), "DO"),
        (reflect, "REVIEW"),
        condition=lambda state: "DO" if state.messages[-1].tool_calls else END,
    )
    return [finished(local(agent))]


def interrupt_after_plan(local):
    run = local(compiled(interrupt_after=["PLAN"])).submit("par", "Go.")
    for count in (1, 4):
        until(run.pending)
        assert len(nodes_of(run)) == count
        run.resume()
    assert run.result(PATIENCE)["answer"] == "Done."
    return [run]


def tool_raises(local):
    def broken() -> str:
        raise RuntimeError("out of order")

    run = finished(local(compiled(playing(asks(call("broken")), DONE), ToolNode([broken]))))
    assert [(result.is_error, result.text) for result in results_of(run)] == [(True, "RuntimeError: out of order")]
    return [run]


def second_turn_same_thread(local):
    def plan(state):
        return DONE if any(message.role == "tool" for message in state.messages) else ADD

    client = local(compiled(plan))
    return [finished(client, thread="t"), finished(client, thread="t")]


@pytest.mark.parametrize("scenario", RECORDED, ids=lambda scenario: scenario["name"])
def test_the_nodes_run_in_the_recorded_order(scenario, local):
    runs = globals()[scenario["name"]](local)

    assert [node for run in runs for node in nodes_of(run)] == scenario["nodes"]
