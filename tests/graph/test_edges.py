from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, Field

from agentq import Context, Graph, Message, Reply, StorageKey, nodes, tool
from agentq.testing import ScriptedModel, call
from tests.support.graphs import failure, line, results
from tests.support.waiting import events_of, nodes_of


class Accepted(BaseModel):
    note: str


class Rejected(BaseModel):
    note: str


@tool
def stock(sku: str) -> int:
    return len(sku)


def labelled(route, label, graph):
    route.transform(lambda value: f"{label} {value}").to(graph.finish)


@pytest.mark.parametrize(("number", "output"), [(12, "big 12"), (4, "even 4"), (3, "other 3")])
def test_the_first_edge_that_accepts_wins(start, number, output):
    graph = Graph("g", input=int, output=str)
    labelled(graph.start.when(lambda n: n > 10), "big", graph)
    labelled(graph.start.when(lambda n: n % 2 == 0), "even", graph)
    labelled(graph.start, "other", graph)

    assert start(graph, number).result(60) == output


def test_filters_and_transforms_chain_left_to_right_and_a_refused_edge_leaves_the_value_alone(start):
    graph = Graph("g")
    graph.start.transform(str.upper).when(str.islower).transform(lambda text: 1 / 0).to(graph.finish)
    graph.start.when(str.islower).transform(len).when(lambda size: size == 3).transform(str).to(graph.finish)

    assert start(graph, "abc").result(60) == "3"


def test_a_condition_reads_the_context_and_cannot_write_it(start):
    key, graph, seen = StorageKey("key", int), Graph("g"), []

    @graph.node
    def note(ctx: Context, text: str) -> str:
        ctx.storage.set(key, 7)
        ctx.llm.append(text)
        return "out"

    def look(ctx, text):
        seen.append((ctx.node, hasattr(ctx.storage, "set"), hasattr(ctx, "llm"), hasattr(ctx, "once")))
        return ctx.storage.get(key) == 7

    graph.start.to(note).when(look).transform(lambda ctx, text: f"{ctx.history[-1].text} {text}").to(graph.finish)

    assert start(graph, "in").result(60) == "in out"
    assert set(seen) == {("note", False, False, False)}


@pytest.mark.parametrize(
    ("answer", "output"),
    [
        ([call("other"), call(stock, sku="A1")], "by tool stock"),
        (call("named"), "by name named"),
        ([call("other"), call("any", urgent=True)], "by test any"),
        (["Some text too.", call("first"), call("second")], "any first"),
        ("Only text.", "text Only text."),
    ],
)
def test_a_reply_is_routed_by_its_calls_or_its_text(start, answer, output):
    graph = Graph("g")
    ask = graph.start.to(graph.add(nodes.llm_request()))
    labelled(ask.on_text(), "text", graph)
    choices = {"by tool": stock, "by name": "named", "by test": lambda call: "urgent" in call.arguments, "any": None}
    for label, which in choices.items():
        labelled(ask.on_tool_call(which).transform(lambda call: call.name), label, graph)

    assert start(graph, "Go.", model=ScriptedModel(answer)).result(60) == output


@pytest.mark.parametrize(("answer", "output"), [(call(stock, sku="A1"), "stock 2"), (call("missing"), "error missing")])
def test_a_result_is_routed_by_its_tool_or_a_test(start, answer, output):
    graph = Graph("g")
    execute = graph.start.to(graph.add(nodes.llm_request())).on_tool_call().to(graph.add(nodes.execute_tool()))
    labelled(execute.on_tool_result(stock).transform(lambda result: result.text), "stock", graph)
    labelled(execute.on_tool_result(lambda result: result.is_error).transform(lambda it: it.name), "error", graph)

    assert start(graph, "Go.", model=ScriptedModel(answer), tools=[stock]).result(60) == output


def test_a_call_that_the_graph_left_unanswered_is_told_so(start, api):
    graph = Graph("g")
    ask, execute, send = map(graph.add, (nodes.llm_request(), nodes.execute_tool(), nodes.send_result()))
    graph.start.to(ask).on_tool_call().to(execute).to(send).on_text().to(graph.finish)
    model = ScriptedModel([call(stock, sku="A1"), call(stock, sku="B22")], "Done.")

    assert [result.text for result in results(start(graph, "Go.", model=api(model).claude(), tools=[stock]))] == ["2"]
    first, second = model.requests[-1].messages[-1].tool_results
    assert (first.text, second.is_error, "not run" in second.text) == ("2", True, True)


@pytest.mark.parametrize(("kind", "output"), [("a", "accepted a"), ("r", "rejected r"), ("n", "none None")])
def test_members_of_a_union_with_the_same_json_keep_their_class_across_a_subgraph(start, kind, output):
    def judge(text: str) -> Accepted | Rejected | None:
        return {"a": Accepted(note="a"), "r": Rejected(note="r"), "n": None}[text]

    def relay(verdict: Accepted | Rejected | None) -> Accepted | Rejected | None:
        return verdict

    graph = Graph("g")
    inner = graph.start.to(graph.add(line(judge, relay, output=Accepted | Rejected | None)))
    labelled(inner.on(Accepted).transform(lambda verdict: verdict.note), "accepted", graph)
    labelled(inner.on(Accepted | Rejected).transform(lambda verdict: verdict.note), "rejected", graph)
    labelled(inner.on(type(None)), "none", graph)

    assert start(graph, kind).result(60) == output


class Colour(Enum):
    RED = "red"


@dataclass
class Point:
    x: int
    tags: set[str]


class Aliased(BaseModel):
    first_name: str = Field(alias="firstName")


def test_a_value_reaches_the_next_node_as_it_left_the_last(start):
    kind = tuple[datetime, Decimal, Colour, Point, Aliased, dict[int, list[str]], int, float, str, bytes, Reply]
    value = (
        *(datetime(2030, 1, 2, 3, 4, 5, 6, UTC), Decimal("1.10"), Colour.RED, Point(1, {"a"}), Aliased(firstName="A")),
        *({1: []}, 2**70 + 1, 0.1 + 0.2, '\x00\x01"\\é😀' * 200, b"bytes", Reply(message=Message.assistant("Hi."))),
    )

    def give(text: str) -> kind:
        return value

    def take(received: kind) -> bool:
        return received == value

    assert start(line(give, take, output=bool), "").result(60) is True


def test_a_strategy_may_take_and_give_none(start):
    def nothing(ctx: Context, value: None) -> str | None:
        return value

    assert start(nothing, None).result(60) is None


def test_when_no_edge_accepts_the_run_fails_naming_the_node_the_value_and_the_edges(start):
    graph = Graph("g")
    shout = graph.start.to(graph.node(str.upper, name="shout", input=str, output=str))
    shout.to(graph.finish, when=str.islower)
    shout.to(shout, when=str.isdigit)

    error = failure(start(line(graph), "hi"))

    assert error.code == "no_edge"
    assert "No edge from 'g/shout' accepts 'HI'. Tried: 'finish' (islower), 'shout' (isdigit)." in error.message


def test_a_condition_that_raises_fails_the_run_and_a_retry_repeats_no_node(start):
    graph, divisors = Graph("g"), [0]
    shout = graph.start.to(graph.node(str.upper, name="shout", input=str, output=str))
    shout.to(graph.finish, when=lambda text: 1 / divisors[-1])
    run = start(graph, "hi")

    error = failure(run)
    assert (error.code, run.info().error.node) == ("edge_failed", "shout")
    assert "ZeroDivisionError" in error.message

    divisors.append(1)
    run.retry()
    assert run.result(60) == "HI"
    assert nodes_of(run) == ["shout"]
    assert [event.target for event in events_of(run, "edge_taken")] == ["shout", "finish"]


def test_a_transform_that_gives_the_wrong_type_fails_the_run(start):
    graph = Graph("g")
    graph.start.transform(len).to(graph.finish)

    error = failure(start(graph, "hi"))

    assert error.code == "invalid_output"
    assert "'finish' takes str, but 'start' gave it 2" in error.message


def test_edges_that_loop_without_a_node_fail_the_run(start):
    graph = Graph("g")
    empty = graph.start.to(graph.add(line(name="empty")))
    empty.to(graph.finish, when=str.isupper)
    empty.to(empty)

    assert "loop without reaching a node" in failure(start(graph, "hi")).message
