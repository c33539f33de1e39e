import threading

import pytest
from pydantic import BaseModel

from agentq import Agent, ConfigError, Image, RunFailed, tool
from agentq.strategies import ToolCalls, react, single_run
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, echo, results, said
from tests.support.waiting import events_of, nodes_of


class Total(BaseModel):
    total: int


def test_by_default_the_calls_of_a_reply_run_one_after_another_each_as_a_step(start):
    model = ScriptedModel([call(echo, text=letter) for letter in "abc"], "Done.")

    run = start(single_run(), model, tools=[echo])

    assert run.result(60) == "Done."
    events = events_of(run, "tool_started", "tool_finished")
    assert [event.type for event in events] == ["tool_started", "tool_finished"] * 3
    assert [event.arguments["text"] for event in events[::2]] == ["a", "b", "c"]
    assert len({event.step for event in events}) == 3


def test_parallel_calls_run_at_once(start):
    together = threading.Barrier(3)

    @tool
    def meet(name: str) -> str:
        together.wait(60)
        return name

    model = ScriptedModel([call(meet, name=name) for name in "abc"], "Done.")

    assert start(single_run(ToolCalls.PARALLEL), model, tools=[meet]).result(90) == "Done."
    assert [result.text for result in results(model.requests[1])] == ["a", "b", "c"]


def test_one_call_a_turn_is_asked_of_the_api_and_an_extra_call_is_told_that_it_was_not_run(start):
    model = ScriptedModel([call(echo, text="first"), call(echo, text="extra")], "Done.")

    run = start(single_run(ToolCalls.SINGLE_RUN_SEQUENTIAL), model, tools=[echo])

    assert run.result(60) == "Done."
    assert [request["tool_choice"] for request in start.server.requests] == [
        {"type": "auto", "disable_parallel_tool_use": True}
    ] * 2
    first, extra = results(model.requests[1])
    assert (first.text, extra.is_error, "not run" in extra.text) == ("first", True, True)
    assert len(events_of(run, "tool_started")) == 1


@pytest.mark.parametrize("mode", [ToolCalls.SEQUENTIAL, ToolCalls.PARALLEL])
def test_results_go_back_in_one_message_in_call_order_and_a_failure_stops_no_other(start, mode):
    @tool
    def broken() -> None:
        raise OSError("no disk")

    calls = [call(broken), call("unknown"), call(add, a="x", b=1), call(add, a=1, b=2)]
    model = ScriptedModel(["Let me see.", *calls], "Done.")

    run = start(single_run(mode), model, tools=[broken, add])

    assert run.result(60) == "Done."
    assert [message.role for message in run.history()] == ["user", "assistant", "tool", "assistant"]
    assert [(result.name, result.is_error) for result in results(model.requests[1])] == [
        ("broken", True),
        ("unknown", True),
        ("add", True),
        ("add", False),
    ]


def test_the_prompt_may_hold_an_image(start):
    prompt = ["What is this?", Image(url="https://example.com/cat.png")]

    assert start(single_run(), ScriptedModel("A cat."), prompt).result(60) == "A cat."
    assert [block["type"] for block in start.server.requests[0]["messages"][0]["content"]] == ["text", "image"]


def test_typed_output_costs_no_extra_call_and_keeps_the_thinking(local, api):
    model = ScriptedModel(call(add, a=1, b=2), Total(total=3))
    server = api(model)
    client = local(Agent("sums", tools=[add], output=Total, model=server.claude()))

    assert client.submit("sums", "1 + 2?", output=Total).result(60) == Total(total=3)
    assert [(request.allow_tools, list(request.output_schema["properties"])) for request in model.requests] == [
        (True, ["total"])
    ] * 2
    assert server.requests[1]["messages"][1]["content"][0]["type"] == "thinking"


@pytest.mark.parametrize(
    ("output", "answer", "expected"),
    [
        (list[int], "[1, 2]", [1, 2]),
        (Total | None, "null", None),
        (bool, "false", False),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (dict, '{"message": {"role": "user", "parts": []}}', {"message": {"role": "user", "parts": []}}),
    ],
)
def test_typed_output_may_be_any_json_type(start, output, answer, expected):
    model = ScriptedModel(call(add, a=1, b=2), answer)

    assert start(single_run(output=output), model, tools=[add]).result(60) == expected


def test_an_invalid_typed_answer_is_repaired_outside_the_history_or_fails_the_run(start):
    run = start(single_run(output=Total), ScriptedModel("Three.", Total(total=3)))
    assert run.result(60) == {"total": 3}
    assert said(run.history()) == ["Go.", '{"total":3}']

    with pytest.raises(RunFailed, match="no valid Total") as failure:
        start(single_run(output=Total), ScriptedModel(default="Three.")).result(60)
    assert failure.value.code == "invalid_output"


def test_react_reasons_with_no_tools_at_the_start_and_after_every_n_results(start):
    def sums(count):
        return [call(add, a=1, b=number) for number in range(count)]

    model = ScriptedModel("Hmm.", sums(1), sums(2), "Aha.", sums(3), "So.", sums(2), "Done.")

    run = start(react(3, reasoning_prompt="Think."), model, tools=[add])

    assert run.result(60) == "Done."
    assert [node for node in nodes_of(run) if node != "execute"] == [
        *("reason", "act", "send"),
        *("reason", "act"),
        *("reason", "act", "send"),
    ]
    reasoning = [request for request in model.requests if not request.allow_tools]
    assert [said(request.messages)[-2:] for request in reasoning] == [
        ["Go.Think."],
        ["=1 =2", "Think."],
        ["=1 =2 =3", "Think."],
    ]
    assert "Aha." in said(model.requests[-1].messages)
    assert list(run.text())[-1] == "Done."


def test_react_can_give_typed_output(start):
    assert start(react(output=Total), ScriptedModel("Hmm.", Total(total=3))).result(60) == {"total": 3}


def test_a_wrong_mode_or_interval_is_refused_with_the_choices():
    with pytest.raises(ConfigError, match=r"'fast' is not a mode.*ToolCalls.PARALLEL"):
        single_run("fast")
    with pytest.raises(ConfigError, match="interval=0"):
        react(0)
