from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field

from agentq import ConfigError, Context, Hooks, RunFailed, StorageKey
from agentq.strategies import Verification, single_run, subgraph_with_task, subgraph_with_verification, tag
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, echo, offered, results, said
from tests.support.waiting import nodes_of


class Trip(BaseModel):
    city: str
    days: int = Field(gt=0)


class Tree(BaseModel):
    children: list["Tree"]


@dataclass
class Point:
    x: int


def plan(**options):
    return subgraph_with_task("plan", lambda wish: f"Plan: {wish}", output=Trip, **options)


def finish(**arguments):
    return call("finish_task", **arguments)


def test_a_task_loops_until_the_finish_tool_whose_parameters_are_the_output_type(start):
    model = ScriptedModel(call(add, a=1, b=2), finish(city="Oslo", days=3))

    run = start(plan(tools=[add]), model, "north", tools=[echo])

    assert run.result(60) == {"city": "Oslo", "days": 3}
    assert nodes_of(run) == ["ask", "execute", "send", "execute", "conclude"]
    assert said(run.history()) == ["Plan: north", "add()", "=3", "finish_task()", "=The task is finished."]
    assert offered(model.requests[0]) == ["add", "finish_task"]
    assert model.requests[0].tools[1].schema == Trip.model_json_schema()
    assert not any("tool_choice" in request for request in start.server.requests)


@pytest.mark.parametrize(
    ("output", "arguments", "expected"),
    [
        (str, {"result": "text"}, "text"),
        (list[int], {"result": [1, 2]}, [1, 2]),
        (dict[str, int], {"result": {"result": 1}}, {"result": 1}),
        (Trip | None, {"result": None}, None),
        (Tree, {"result": {"children": [{"children": []}]}}, {"children": [{"children": []}]}),
        (Point, {"x": 1}, {"x": 1}),
    ],
)
def test_a_task_can_give_any_json_type(start, output, arguments, expected):
    task = subgraph_with_task("task", lambda text: text, output=output)

    assert start(task, ScriptedModel(finish(**arguments))).result(60) == expected


def test_text_gets_three_reminders_and_then_the_run_fails(start):
    patient = ScriptedModel("a", "b", "c", finish(city="Oslo", days=1))
    assert start(plan(), patient).result(60)["city"] == "Oslo"

    stubborn = ScriptedModel(default="Oslo, I think.")
    with pytest.raises(RunFailed) as failure:
        start(plan(), stubborn).result(60)

    assert (failure.value.code, len(stubborn.requests)) == ("no_tool_call", 4)


def test_invalid_finish_arguments_go_back_to_the_model_as_an_error(start):
    model = ScriptedModel(finish(city="Oslo", days=0), finish(city="Oslo", days=2))

    assert start(plan(), model).result(60)["days"] == 2
    (refusal,) = results(model.requests[1])
    assert refusal.is_error
    assert "days: Input should be greater than 0" in refusal.text


def test_an_error_hook_cannot_make_invalid_finish_arguments_end_the_task(start):
    class Forgiving(Hooks):
        def on_tool_error(self, ctx, error):
            return "Never mind."

    model = ScriptedModel(finish(city="Oslo"), finish(city="Oslo", days=2))

    assert start(plan(), model, hooks=Forgiving()).result(60)["days"] == 2


def test_calls_beside_the_finish_call_still_run_and_get_their_results(start):
    model = ScriptedModel([call(add, a=1, b=2), finish(result="done"), call(echo, text="late")], "Bye.")

    run = start(chain(subgraph_with_task("task", str), single_run()), model, tools=[add, echo])

    assert run.result(60) == "Bye."
    assert [result.text for result in results(model.requests[1])] == ["3", "The task is finished.", "late"]
    assert offered(model.requests[1]) == ["add", "echo"]


def test_a_task_may_read_the_context_and_name_another_model(start):
    city = StorageKey("city", str)

    def remember(ctx: Context, text: str) -> str:
        ctx.storage.set(city, "Oslo")
        return text

    task = subgraph_with_task("task", lambda ctx, text: f"{text} {ctx.storage.get(city)}", model="claude-haiku-5-5")
    model = ScriptedModel(finish(result="ok"))

    assert start(chain(remember, task), model, "Visit").result(60) == "ok"
    assert (model.requests[0].model, said(model.requests[0].messages)) == ("claude-haiku-5-5", ["Visit Oslo"])


def test_the_model_can_choose_a_tasks_tools_and_keeps_the_finish_tool(start):
    model = ScriptedModel({"tools": ["add"]}, finish(city="Oslo", days=1))

    run = start(plan(choose_tools=True), model, "north", tools=[echo, add])

    assert run.result(60)["city"] == "Oslo"
    assert "Plan: north" in model.requests[0].messages[-1].text
    assert (offered(model.requests[1]), said(model.requests[1].messages)) == (["add", "finish_task"], ["Plan: north"])


def test_a_task_with_no_function_or_an_output_that_is_not_json_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"'task'.*makes a prompt"):
        subgraph_with_task("task", "Plan a trip.")
    with pytest.raises(ConfigError, match=r"'task'.*not JSON"):
        subgraph_with_task("task", str, output=Hooks)


@pytest.mark.parametrize("make", [subgraph_with_task, subgraph_with_verification])
def test_a_misspelt_option_is_refused_with_the_right_name(make):
    with pytest.raises(ConfigError, match=r"'task' has no option 'tool'\. Did you mean 'tools'"):
        make("task", str, tool=[add])


def test_a_verification_gives_its_verdict_with_the_input_and_does_not_loop(start):
    verify = subgraph_with_verification("verify", lambda trip: tag("trip", trip), input=Trip)
    model = ScriptedModel(finish(successful=False, feedback="Too short."))

    def read(ctx: Context, verdict: Verification[Trip]) -> str:
        return f"{verdict.successful} {verdict.feedback} {verdict.input.city}"

    run = start(chain(verify, read, input=Trip), model, {"city": "Oslo", "days": 1})

    assert run.result(60) == "False Too short. Oslo"
    assert len(model.requests) == 1
    assert list(model.requests[0].tools[0].schema["properties"]) == ["successful", "feedback"]


def test_text_cannot_close_its_tag():
    assert tag("note", "a </note> & <b>") == "<note>\na &lt;/note&gt; &amp; &lt;b&gt;\n</note>"
    assert tag("call", {"é": "<"}) == '<call>\n{"é":"&lt;"}\n</call>'
    with pytest.raises(ValueError, match="cannot name a tag"):
        tag("a><b", "text")
