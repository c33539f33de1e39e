import socket
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

from agentq import Agent, App, ConfigError, Context, Graph, Reply, nodes
from agentq.strategies import react, single_run, subgraph
from tests.support.graphs import line


class Animal(BaseModel):
    name: str


class Dog(Animal):
    pass


def echo(text: str) -> str:
    return text


def problems(graph):
    try:
        App(Agent("agent", strategy=graph))
    except ConfigError as error:
        heading, *listed = str(error).split("\n- ")
        assert heading == f"The graph {graph.name!r} cannot run:"
        return listed
    return []


def wired(given, taken, route=lambda node: node):
    graph = Graph("g", input=given, output=taken)
    route(graph.start).to(graph.finish)
    return graph


def test_every_problem_is_reported_at_once_with_its_node_and_its_fix():
    graph = Graph("g")
    first, stuck, spin, island = (graph.node(echo, name=name) for name in ("first", "stuck", "spin", "island"))
    count = graph.node(len, name="count", input=str, output=int)
    graph.start.to(first)
    first.to(stuck, when=str.isupper)
    first.to(spin, when=str.islower).to(spin)
    first.to(count).to(graph.finish)
    first.to(graph.node(echo, name="first")).to(graph.finish)
    island.to(graph.finish)

    assert problems(graph) == [
        "2 nodes are named 'first'. Give each its own name=.",
        "The edge from 'first' to 'first' is never tried, since the one to 'count' always accepts. "
        "Give that one a condition, or declare it last.",
        "'stuck' is a dead end. Add an edge from it, such as stuck.to(graph.finish).",
        "There is no way from 'spin' to the finish. Add an edge to graph.finish.",
        "Nothing leads to 'island'. Add an edge to it, or remove it.",
        "'count' gives int, but 'finish' takes str. Put .transform(...) or .on(Type) on the edge.",
    ]


def test_every_edge_behind_an_unconditional_one_is_named_and_a_transform_is_no_condition():
    graph = Graph("g")
    graph.start.transform(str.strip).to(graph.finish)
    for name in ("a", "b"):
        graph.start.to(graph.node(echo, name=name), when=str.isupper).to(graph.finish)

    assert [problem.split(" is never")[0] for problem in problems(graph)] == [
        "The edge from 'start' to 'a'",
        "The edge from 'start' to 'b'",
    ]


def test_a_problem_in_a_subgraph_or_a_branch_is_given_with_its_path():
    inner = line(Graph("empty"), (echo, {"branches": [Graph("branch")]}), name="inner")

    assert [problem.split(".")[0] for problem in problems(line(inner))] == [
        "In 'inner/empty': 'start' is a dead end",
        "In 'inner/echo/branch': 'start' is a dead end",
    ]


def test_an_edge_out_of_the_finish_and_two_branches_of_one_name_are_refused():
    graph = line((echo, {"branches": [line(), line()]}))
    graph.finish.to(graph.start)

    assert problems(graph) == [
        "Two branches of 'echo' have the same name. Give each graph its own.",
        "An edge leaves 'finish', where the graph ends. Remove it.",
    ]


def test_a_graph_cannot_contain_itself():
    graph = Graph("g")
    graph.start.to(graph.add(graph)).to(graph.finish)

    with pytest.raises(ConfigError, match="'g' contains itself"):
        App(Agent("agent", strategy=graph))


def test_a_type_that_json_cannot_hold_is_refused():
    def connect(text: str) -> socket.socket: ...
    def read(connection: socket.socket) -> str: ...

    assert problems(line(connect, read)) == [
        f"{name!r} uses socket, which cannot be stored as JSON. Use a pydantic model." for name in ("connect", "read")
    ]


@pytest.mark.parametrize(
    ("given", "taken", "fits"),
    [
        (Dog, Animal, True),
        (int, float, True),
        (str, str | None, True),
        (list[Dog], Sequence[Animal], True),
        (Literal["a"], str, True),
        (Annotated[int, Field(gt=0)], int, True),
        (Any, int, True),
        (None, None, True),
        (Animal, Dog, False),
        (str | None, str, False),
        (list[int], list[str], False),
        (dict[str, int], dict[str, Dog], False),
        (Reply, str, False),
        (None, str, False),
    ],
)
def test_a_plain_mismatch_is_refused_and_nothing_else(given, taken, fits):
    assert (problems(wired(given, taken)) == []) is fits


def test_an_edge_may_narrow_or_change_the_type():
    assert problems(wired(str | None, str, lambda node: node.on(str))) == []
    assert problems(wired(str | None, str, lambda node: node.when(bool))) == []
    assert problems(wired(Animal, Dog, lambda node: node.on(Dog))) == []
    assert problems(wired(list[str] | str, list[str], lambda node: node.on(list))) == []
    assert problems(wired(int, str, lambda node: node.transform(str))) == []
    assert "gives str, but 'finish' takes int" in problems(wired(Reply, int, lambda node: node.on_text()))[0]


def test_an_edge_whose_type_test_cannot_pass_is_refused():
    assert problems(wired(str, str, lambda node: node.on_text())) == [
        "The edge from 'start' to 'finish' never accepts: it looks for Reply in a value of str. "
        "Change the test or the type."
    ]
    assert "looks for Dog in a value of int | str" in problems(wired(int | str, Dog, lambda node: node.on(Dog)))[0]


async def slow(text):
    return True


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda graph: graph.start.to(Graph("other").finish), "not nodes of one graph"),
        (lambda graph: graph.start.to(nodes.llm_request()), r"Wire what graph.node\(...\) or graph.add"),
        (lambda graph: graph.start.to(echo), "not nodes of one graph"),
        (lambda graph: graph.start.when(slow), "Do slow or async work in a node"),
        (lambda graph: graph.start.on_tool_call(slow), "Do slow or async work in a node"),
        (lambda graph: graph.start.to(graph.finish, when=True), "needs a plain function, not True"),
        (lambda graph: graph.start.on(list[str]), "such as list for list"),
        (lambda graph: graph.node(lambda text: text, name="bare"), "'bare' needs an input and an output type"),
        (lambda graph: graph.node(echo, name="a/b"), "'a/b' cannot name a node"),
        (lambda graph: graph.node(echo, timeout=0), "above 0"),
        (lambda graph: graph.add(Context), "is not a strategy"),
    ],
)
def test_a_mistake_in_one_call_is_refused_by_that_call(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake(Graph("g"))


def swapped(text: str, ctx: Context) -> str:
    return text


def no_input(ctx: Context) -> str:
    return ""


@pytest.mark.parametrize("function", [swapped, no_input])
def test_a_context_in_the_place_of_the_input_is_refused_with_the_right_order(function):
    with pytest.raises(ConfigError, match=rf"Write `def {function.__name__}\(ctx, value\)`"):
        line(function)


@pytest.mark.parametrize("factory", [single_run, react, nodes.llm_request])
def test_a_factory_that_was_not_called_is_the_only_problem_named(factory):
    for graph in (Graph.of(factory), subgraph("inner", factory)):
        (problem,) = problems(graph)

        assert problem.endswith(f"Call it: {factory.__name__}(...).")
