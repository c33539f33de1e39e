import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from agentq import Agent, ConfigError, Context, Graph, Hooks, ModelError, ToolError, tool
from agentq.events import Event
from agentq.strategies import single_run
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.graphs import failure, line, results, texts
from tests.support.waiting import events_of, nodes_of, until

POINTS = [name for name in vars(Hooks) if name.startswith(("before_", "after_")) or name.endswith("_error")]


def hooks(**points):
    """A `Hooks` from functions of `(ctx, value)`."""
    return type("Made", (Hooks,), {name: staticmethod(function) for name, function in points.items()})()


def recording(log):
    return hooks(**{name: lambda ctx, value, name=name: log.append(f"{name} {ctx.node}".strip()) for name in POINTS})


@tool
def stock(sku: str) -> str:
    if sku == "bad":
        raise ValueError("no such thing")
    return f"7 of {sku}"


def echo(text: str) -> str:
    return text


def broken(text: str) -> str:
    raise ValueError("broken")


def test_hooks_and_events_come_at_every_point_in_order(start):
    log, model = [], ScriptedModel(call(stock, sku="A1"), "Seven.")
    run = start(line(single_run(name="in")), "Go.", model=model, tools=[stock], hooks=recording(log))

    def request(node):
        return [f"{point} in/{node}" for point in ("before_node", "before_model", "after_model", "after_node")]

    assert run.result(60) == "Seven."
    assert log == [
        *("before_run", "before_subgraph in", *request("ask")),
        *(f"{point} in/execute" for point in ("before_node", "before_tool", "after_tool", "after_node")),
        *(*request("send"), "after_subgraph in", "after_run"),
    ]
    assert [getattr(event, "target", event.type) for event in run.events()] == [
        *("run_started", "in", "subgraph_started"),
        *("in/ask", "node_started", "model_started", "model_finished", "node_finished"),
        *("in/execute", "node_started", "tool_called", "tool_started", "tool_finished", "node_finished"),
        *("in/send", "node_started", "model_started", "text_delta", "model_finished", "node_finished"),
        *("in/finish", "subgraph_finished", "finish", "run_ended"),
    ]


def test_no_hook_or_event_fires_again_for_what_is_replayed(start):
    def work(ctx: Context, text: str) -> str:
        reply = ctx.llm.call(text)
        result = ctx.environment.execute_tool(reply.tool_calls[0])
        ctx.sleep(0)
        return result.text

    log, model = [], ScriptedModel(["Looking.", call(stock, sku="A1")])
    run = start(work, "Go.", model=model, tools=[tool(stock.function, approval=True)], hooks=recording(log))
    run.approve(next_pending(run).id)

    assert run.result(60) == "7 of A1"
    assert [entry.split()[0] for entry in log] == [
        *("before_run", "before_node", "before_model", "after_model", "before_tool", "after_tool", "after_node"),
        "after_run",
    ]
    assert [event.type for event in run.events() if event.type != "edge_taken"] == [
        *("run_started", "node_started", "model_started", "text_delta", "model_finished", "tool_called"),
        *("asked", "answered", "tool_started", "tool_finished", "step_waiting", "node_finished", "run_ended"),
    ]


def test_before_and_after_hooks_replace_the_value_in_the_order_given_and_a_replay_keeps_it(start):
    def doze(ctx: Context, text: str) -> str:
        ctx.sleep(0)
        return f"{text} node"

    points = [f"{when}_{what}" for when in ("before", "after") for what in ("run", "subgraph", "node")]
    first = hooks(**{point: lambda ctx, text, point=point: f"{text} {point}" for point in points})
    second = hooks(after_run=lambda ctx, text: f"{text} second")

    assert start(line(line(doze)), "in", hooks=[first, second]).result(60) == (
        "in before_run before_subgraph before_node node after_node after_subgraph after_run second"
    )


def test_a_falsy_value_replaces_too(start):
    assert start(line(echo), "text", hooks=hooks(after_node=lambda ctx, text: "")).result(60) == ""


def test_model_hooks_change_the_request_and_the_reply(start):
    model = ScriptedModel("Rude.")
    changing = hooks(
        before_model=lambda ctx, request: replace(request, system="Be kind."),
        after_model=lambda ctx, reply: reply.text.replace("Rude", "Kind"),
    )
    run = start(None, "Hi.", model=model, hooks=changing)

    assert (run.result(60), model.requests[0].system, texts(run.history())) == ("Kind.", "Be kind.", ["Hi.", "Kind."])


def test_a_reply_that_one_hook_replaces_with_text_is_still_a_reply_for_the_next(start):
    chain = [hooks(after_model=lambda ctx, reply, mark=mark: reply.text + mark) for mark in "12"]

    assert start(None, "Hi.", model=ScriptedModel("0"), hooks=chain).result(60) == "012"


def test_a_result_that_one_hook_replaces_with_text_is_still_a_result_for_the_next(start):
    chain = [hooks(after_tool=lambda ctx, result, mark=mark: result.text + mark) for mark in "12"]
    model = ScriptedModel([call(stock, sku="A"), call(stock, sku="bad")], "Done.")

    given = results(start(None, "Hi.", model=model, tools=[stock], hooks=chain))

    assert [(it.text, it.is_error) for it in given] == [("7 of A12", False), ("ValueError: no such thing12", True)]


def test_tool_hooks_change_the_arguments_block_a_call_and_supply_a_result(start):
    def before(ctx, call):
        if call.arguments["sku"] == "secret":
            raise ToolError("Not allowed.")
        return call.model_copy(update={"arguments": {"sku": call.arguments["sku"].lower()}})

    changing = hooks(
        before_tool=before,
        on_tool_error=lambda ctx, error: "a stand-in" if isinstance(error, ValueError) else None,
        after_tool=lambda ctx, result: None if result.is_error else result.text.upper(),
    )
    model = ScriptedModel([call(stock, sku=sku) for sku in ("A1", "secret", "BAD")], "Done.")

    given = results(start(None, "Go.", model=model, tools=[stock], hooks=changing))

    assert [(it.text, it.is_error) for it in given] == [
        ("7 OF A1", False),
        ("Not allowed.", True),
        ("A STAND-IN", False),
    ]


def test_an_after_tool_hook_that_raises_withholds_the_result(start):
    model = ScriptedModel(call(stock, sku="A1"), "Done.")

    (result,) = results(start(None, "Go.", model=model, tools=[stock], hooks=hooks(after_tool=lambda ctx, it: 1 / 0)))

    assert (result.is_error, result.text) == (True, "The after_tool hook failed: ZeroDivisionError: division by zero")


def test_on_model_error_supplies_a_reply_only_once_retrying_is_over(start):
    errors, model = [], ScriptedModel(ModelError("Busy.", transient=True, retry_after=0), ModelError("Refused."))
    run = start(
        None, "Hi.", model=model, hooks=hooks(on_model_error=lambda ctx, error: errors.append(error) or "Sorry.")
    )

    assert (run.result(60), list(map(str, errors))) == ("Sorry.", ["Refused."])
    assert [event.reason for event in events_of(run, "step_retried")] == ["Busy."]


@pytest.mark.parametrize(
    ("point", "finished"),
    [
        ("on_node_error", ["outer/inner/broken", "outer/inner/echo", "outer/echo", "echo"]),
        ("on_subgraph_error", ["outer/inner/broken", "outer/echo", "echo"]),
        ("on_run_error", []),
    ],
)
def test_an_error_hook_supplies_the_result_of_its_node_subgraph_or_run(start, point, finished):
    graph = line(line(line(broken, echo, name="inner"), echo, name="outer"), echo)
    run = start(graph, "x", hooks=hooks(**{point: lambda ctx, error: f"rescued from {error}"}))

    assert (run.result(60), nodes_of(run)) == ("rescued from broken", finished)


def test_an_error_goes_outwards_through_the_hooks_and_fails_the_run_if_none_answers(start):
    log = []
    run = start(line(line(line(broken, name="inner"), name="outer")), "x", hooks=recording(log))

    assert failure(run).code == "node_failed"
    assert log[4:] == [
        *("on_node_error outer/inner/broken", "on_subgraph_error outer/inner", "on_subgraph_error outer"),
        "on_run_error",
    ]


def test_a_rescued_subgraphs_model_reverts(start):
    def model_name(ctx: Context, text: str) -> str:
        return ctx.llm.model

    graph = line(line(broken, model="inner-model"), model_name)
    rescue = hooks(on_subgraph_error=lambda ctx, error: "rescued")

    assert start(graph, "x", model=ScriptedModel(name="own"), hooks=rescue).result(60) == "own"


@pytest.mark.parametrize(("point", "finished"), [("on_subgraph_error", ["echo"]), ("on_run_error", [])])
def test_error_hooks_also_hear_of_a_value_that_no_edge_accepts(start, point, finished):
    picky = Graph("picky")
    picky.start.to(picky.finish, when=str.isupper)
    run = start(line(picky, echo), "x", hooks=hooks(**{point: lambda ctx, error: error.code}))

    assert (run.result(60), nodes_of(run)) == ("no_edge", finished)


@pytest.mark.parametrize("point", ["before_run", "before_subgraph", "before_node", "before_model", "after_run"])
def test_a_hook_that_raises_fails_the_run(start, point):
    def guard(ctx, value):
        raise PermissionError("blocked")

    run = start(line(single_run()), "Hi.", model=ScriptedModel("Hello."), hooks=hooks(**{point: guard}))

    assert "PermissionError: blocked" in failure(run).message


@pytest.mark.parametrize("point", ["before_run", "before_node", "after_node", "after_subgraph", "after_run"])
def test_a_replacement_of_the_wrong_type_fails_the_run(start, point):
    run = start(line(line(echo)), "x", hooks=hooks(**{point: lambda ctx, text: 7}))

    assert "valid string" in failure(run).message


def test_on_event_gets_each_event_once_and_cannot_fail_the_run(start):
    heard = []

    class Listener(Hooks):
        def on_event(self, event):
            heard.append(event)
            raise ConnectionError("the bus is down")

    run = start(None, "Go.", model=ScriptedModel(call(stock, sku="A1"), "Seven."), tools=[stock], hooks=Listener())
    assert run.result(60) == "Seven."
    events = list(run.events())
    until(lambda: len(heard) >= len(events), "every event heard")

    assert {event.cursor: event for event in heard} == {event.cursor: event for event in events}
    assert len(heard) == len(events)


def test_a_misspelt_hook_or_a_class_in_place_of_an_instance_is_refused():
    with pytest.raises(ConfigError, match=r"Made\.before_tools would never be called\. Did you mean 'before_tool'"):
        Agent("a", hooks=hooks(before_tools=print))
    with pytest.raises(ConfigError, match="Pass an instance"):
        Agent("a", hooks=Hooks)


def test_the_docs_list_every_event_with_its_fields():
    page = (Path(__file__).parents[2] / "docs/reference/events.md").read_text().partition("| `type` |")[2]
    documented = {name: set(re.findall(r"\w+", fields)) for name, fields in re.findall(r"\n\| `(\w+)` \|(.*?)\|", page)}
    common = {"type", "run_id", "cursor", "time", "node", "step", "attempt"}

    assert documented == {
        kind.model_fields["type"].default: kind.model_fields.keys() - common for kind in get_args(get_args(Event)[0])
    }
