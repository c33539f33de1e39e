import functools
import socket
import sys
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agentq import Agent, ConfigError, Context, Status, ToolCall, ToolContext, ToolError, ToolRegistry, tool
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.graphs import line, results
from tests.support.waiting import events_of, until


class Address(BaseModel):
    city: str


@tool
def ship(
    ctx: ToolContext,
    to: Address,
    day: date,
    count: Annotated[int, Field(gt=0)] = 1,
    *,
    json: Literal["air", "sea"] = "sea",
) -> str:
    """Ships a parcel.

    It cannot be recalled.

    Args:
        to: Where it goes.
        count: How many.
    """
    return repr((to, day, count, json))


@pytest.fixture
def use(start, api):
    """`use(tools, *calls)` gives the results that the model gets for one reply, through the strict server."""

    def run(tools, *calls, **options):
        return results(start(None, "Go.", tools=tools, model=api(ScriptedModel(calls, "Done.")).claude(), **options))

    return run


def test_the_schema_comes_from_the_signature_and_the_docstring():
    properties = ship.schema["properties"]

    assert (ship.name, ship.description) == ("ship", "Ships a parcel.\n\nIt cannot be recalled.")
    assert (list(properties), ship.schema["required"]) == (["to", "day", "count", "json"], ["to", "day"])
    assert properties["to"] == {"$ref": "#/$defs/Address", "description": "Where it goes."}
    assert properties["count"] == {
        "type": "integer",
        "exclusiveMinimum": 0,
        "default": 1,
        "description": "How many.",
        "title": "Count",
    }
    assert (properties["day"]["format"], properties["json"]["enum"]) == ("date", ["air", "sea"])


def test_the_function_gets_validated_objects_and_its_defaults(use):
    (result,) = use([ship], call(ship, to={"city": "Oslo"}, day="2030-01-07"))

    assert result.text == repr((Address(city="Oslo"), date(2030, 1, 7), 1, "sea"))


class Counter:
    def add(self, a: int, b: int = Field(2, description="The second.")) -> int:
        """Adds."""
        return a + b

    def __call__(self, a: int) -> int:
        return -a


def test_a_method_a_partial_a_callable_object_and_a_wrapped_function_can_be_tools(use):
    tools = [
        Counter().add,
        tool(functools.partial(Counter().add, b=10), name="add_ten"),
        tool(Counter(), name="negate"),
        tool(functools.lru_cache(Counter().add), name="cached"),
    ]

    given = use(tools, call("add", a=1), call("add_ten", a=1), call("negate", a=1), call("cached", a=1, b=1))

    assert [result.text for result in given] == ["3", "11", "-1", "2"]
    assert (tools[1].description, list(tools[1].schema["properties"])) == ("Adds.", ["a"])


def test_a_tool_can_still_be_called_as_its_function():
    assert tool(Counter().add)(1, 5) == 6


def untyped(sku): ...
def variadic(*skus: str): ...
def unjson(connection: socket.socket): ...


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tool(untyped), "'untyped' needs a type on 'sku'"),
        (lambda: tool(variadic), "passes each argument by name"),
        (lambda: tool(unjson), "cannot be described as JSON"),
        (lambda: tool("name"), r"@tool\(name=...\)"),
        (lambda: tool(ship.function, name="a b"), "'a b' cannot name a tool"),
        (lambda: tool(ship.function, at_most_once=True, retries=1), "both at_most_once and retries"),
        (lambda: tool(ship.function, timeout=0), "above 0"),
        (lambda: tool(ship.function, retry=1), "Did you mean 'retries'"),
        (lambda: Agent("a", tools=ship), r"write tools=\[ship\]"),
        (lambda: ToolRegistry([ship]) + [ship], "Two tools are named 'ship'"),  # noqa: RUF005
    ],
)
def test_a_badly_defined_tool_is_refused_with_the_fix(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake()


def test_registries_merge_in_order_and_leave_their_parts_alone():
    first, more = ToolRegistry([ship]), [tool(Counter(), name="negate")]

    assert [item.name for item in more + first + ToolRegistry([Counter().add])] == ["negate", "ship", "add"]
    assert list(first) == [ship]


def test_a_result_is_sent_as_text_or_json(use):
    values = ["plain", "", None, 1.5, Address(city="Oslo"), [1, "a"], {"on": date(2030, 1, 7)}, "\ud800"]

    def give(index: int) -> object:
        return values[index]

    given = use([give], *(call("give", index=index) for index in range(len(values))))

    assert [result.text for result in given] == [
        *("plain", "", "null", "1.5", '{"city":"Oslo"}', '[1,"a"]', '{"on":"2030-01-07"}', "?")
    ]
    assert not any(result.is_error for result in given)


def test_every_kind_of_failure_becomes_an_error_result_and_stops_no_other_call(use):
    release, ran = threading.Event(), []

    def count(number: Annotated[int, Field(gt=0)]) -> int:
        ran.append(number)
        return number

    def fail(how: str) -> object:
        if how == "polite":
            raise ToolError("No such order. Ask for its number.")
        return {"crash": lambda: 1 / 0, "exit": lambda: sys.exit(3)}[how]()

    @tool(timeout=0.1)
    def hang() -> None:
        release.wait(60)

    expected = [
        (call("cuont", number=1), "There is no tool named 'cuont' here. Did you mean 'count'?"),
        (call("count"), "The arguments are not valid: number: Field required"),
        (call("count", number=0), "The arguments are not valid: number: Input should be greater than 0"),
        (call("count", number=1, extra=2), "The arguments are not valid: extra: Extra inputs are not permitted"),
        (call("fail", how="crash"), "ZeroDivisionError: division by zero"),
        (call("fail", how="exit"), "RuntimeError: it raised SystemExit(3)"),
        (call("hang"), "It did not finish within its time-out of 0.1 s."),
        (call("fail", how="polite"), "No such order. Ask for its number."),
    ]
    *errors, fine = use([count, fail, hang], *(item for item, _ in expected), call("count", number=5))
    release.set()

    for result, (_, text) in zip(errors, expected, strict=True):
        assert result.is_error and result.text.startswith(text) and "Traceback" not in result.text
    assert errors[-1].text == expected[-1][1]
    assert (fine.text, fine.is_error, ran) == ("5", False, [5])


def test_only_retries_repeats_a_call_never_for_a_tool_error_and_always_with_the_same_key(use):
    keys = {}

    def flaky(ctx: ToolContext, name: str) -> str:
        keys.setdefault(name, []).append(ctx.idempotency_key)
        if name == "polite":
            raise ToolError("No.")
        if ctx.attempt == 1 or name == "hopeless":
            raise ConnectionError(f"attempt {ctx.attempt}")
        return "worked"

    calls = [call("flaky", name="plain"), *(call("patient", name=name) for name in ("retried", "hopeless", "polite"))]
    given = use([flaky, tool(flaky, name="patient", retries=1)], *calls)

    assert [result.text for result in given] == [
        *("ConnectionError: attempt 1", "worked", "ConnectionError: attempt 2", "No.")
    ]
    assert {name: len(seen) for name, seen in keys.items()} == {"plain": 1, "retried": 2, "hopeless": 2, "polite": 1}
    assert len({key for seen in keys.values() for key in seen}) == 4


def test_a_long_result_keeps_its_head_and_its_tail(local):
    def dump() -> str:
        return "a" * 500 + "z" * 500

    agent = Agent("a", tools=[dump], model=ScriptedModel(call("dump"), "Done."))
    (result,) = results(local(agent, tool_result_characters=200).submit("a", "Go."))

    assert result.text == "a" * 150 + "\n[... 800 characters left out ...]\n" + "z" * 50


def test_a_tool_reports_progress_and_learns_that_it_was_cancelled(start):
    noticed = threading.Event()

    def crawl(ctx: ToolContext) -> None:
        ctx.progress("page 1")
        until(lambda: ctx.cancelled)
        noticed.set()

    run = start(None, "Go.", tools=[crawl], model=ScriptedModel(call("crawl")))
    (event,) = until(lambda: events_of(run, "tool_progress"))
    assert (event.message, noticed.is_set()) == ("page 1", False)

    run.cancel()
    assert noticed.wait(60)


def test_the_environment_runs_calls_as_tasks_together_or_in_turn_and_leaves_the_history_alone(start):
    barrier, order = threading.Barrier(2), []

    def meet(name: str) -> str:
        barrier.wait(60)
        return name

    def note(name: str) -> str:
        order.append(name)
        return name

    def work(ctx: Context, text: str) -> list[str]:
        given = ctx.environment.execute_tools([call("meet", name=name) for name in "ab"])
        given += ctx.environment.execute_tools([call("note", name=name) for name in "cde"], parallel=False)
        given += ctx.environment.execute_tools([])
        return [result.text for result in given]

    run = start(work, "", tools=[meet, note])

    assert (run.result(60), order, run.history()) == (list("abcde"), list("cde"), [])
    assert [event.type for event in events_of(run, "tool_started", "tool_finished")][4:] == [
        *["tool_started", "tool_finished"] * 3
    ]


def test_a_nodes_own_tool_is_not_offered_to_the_model_and_runs_nowhere_else(start):
    def use_it(ctx: Context, text: str) -> str:
        result = ctx.environment.execute_tool(ToolCall(name="add", arguments={"a": 1}))
        return f"{text}{[item.name for item in ctx.llm.tools]} {result.is_error} "

    graph = line((use_it, {"name": "owner", "tools": [Counter().add]}), use_it)

    assert start(graph, "").result(60) == "[] False [] True "


def test_a_reported_problem_is_one_event_and_the_run_goes_on(start):
    def resilient(ctx: Context, text: str) -> str:
        try:
            return str(int(text))
        except ValueError as error:
            ctx.environment.report_problem(error)
        ctx.sleep(0)
        return "Not a number."

    run = start(resilient, "x")

    assert run.result(60) == "Not a number."
    (event,) = events_of(run, "problem_reported")
    assert (event.node, event.message[:27]) == ("execute", "ValueError: invalid literal")


def test_an_agent_as_a_tool_takes_typed_input_and_is_counted_in_its_parents_usage(local):
    def locate(ctx: Context, address: Address) -> Address:
        return Address(city=ctx.llm.call(address.city).text)

    child = Agent("atlas", strategy=locate, model=ScriptedModel().on("Oslo", "Bergen"), description="Finds places.")
    model = ScriptedModel([call("atlas", input=it) for it in ({"city": "Oslo"}, {}, {"city": "Atlantis"})], "Done.")
    client = local(Agent("boss", tools=[child.as_tool()], model=model))
    run = client.submit("boss", "Go.")

    found, invalid, failed = results(run)

    assert found.text == '{"city":"Bergen"}'
    assert invalid.text == "The arguments are not valid: input.city: Field required"
    assert failed.is_error and failed.text.startswith("The agent 'atlas' did not finish")
    assert model.requests[0].tools[0].description == "Finds places."
    assert (run.info().model_calls, len(client.runs(parent=run.id).runs)) == (3, 2)


def test_a_child_run_is_cancelled_with_its_parent(local):
    def wait(ctx: Context, text: str) -> str:
        return ctx.ask(text)

    child = Agent("child", strategy=wait)
    client = local(Agent("boss", tools=[child.as_tool()], model=ScriptedModel(call("child", input="Well?"))))
    run = client.submit("boss", "Go.")
    assert next_pending(run).name == "Well?"

    run.cancel()

    assert [item.status for item in client.runs(parent=run.id).runs] == [Status.CANCELLED]
