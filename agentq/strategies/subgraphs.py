"""Any strategy, with other tools or another model."""

from collections.abc import Iterable
from typing import Any, TypeVar

from agentq import Graph, Node, Strategy, nodes

A = TypeVar("A")
B = TypeVar("B")


def subgraph(
    name: str,
    strategy: "Strategy[A, B]",
    *,
    tools: Iterable[Any] | None = None,
    choose_tools_for: str | None = None,
    model: str | None = None,
) -> Graph[A, B]:
    """Wraps a strategy, so that it runs with other tools or another model. Both revert when it finishes.

    Args:
        tools: The tools that the model has inside. None keeps them all, and `[]` hides them all.
        choose_tools_for: A task, for which the model first narrows the tools, in one more call.
        model: The name of the model to use inside.
    """
    inner = Graph.of(strategy)
    input = input_type(inner)
    graph: Graph[A, B] = Graph(name, input=input, output=output_type(inner), tools=tools, model=model)
    begin: Node[A, A] = graph.start
    if choose_tools_for is not None:
        begin = begin.to(graph.add(nodes.choose_tools(input, task=choose_tools_for)))
    begin.to(graph.add(inner)).to(graph.finish)
    return graph


def input_type(graph: Graph[Any, Any]) -> Any:
    return graph.start.input.annotation


def output_type(graph: Graph[Any, Any]) -> Any:
    return graph.finish.output.annotation
