"""Finds a graph's mistakes before it runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, get_args, get_origin

from pydantic import PydanticUserError

from agentq.core.codec import members, value_type
from agentq.errors import ConfigError
from agentq.graph.graph import Graph, all_graphs
from agentq.graph.kinds import AnyGraph, FunctionNode
from agentq.graph.node import Edge, Node

AnyNode = Node[Any, Any]


def check(graph: AnyGraph) -> None:
    """Raises one `ConfigError` with every problem of the graph and its subgraphs."""
    # A wrong signature gives its node nonsense for types, and the complaints about those would hide the cause.
    if problems := _found(graph, _names, _shape) + (_found(graph, _signatures) or _found(graph, _types)):
        raise ConfigError("\n".join([f"The graph {graph.name!r} cannot run:", *problems]))


def _found(graph: AnyGraph, *finders: Callable[[AnyGraph], Iterator[str]]) -> list[str]:
    return [
        f"- {f'In {path!r}: ' if path else ''}{problem}"
        for path, inner in all_graphs(graph)
        for find in finders
        for problem in find(inner)
    ]


def _names(graph: AnyGraph) -> Iterator[str]:
    for name, count in Counter(name for node in graph.nodes for name in (node.name, *node.formerly)).items():
        if count > 1:
            yield f"{count} nodes are named {name!r}. Give each its own name=."
    for node in graph.nodes:
        if isinstance(node, FunctionNode) and len({branch.name for branch in node.branches}) < len({*node.branches}):
            yield f"Two branches of {node.name!r} have the same name. Give each graph its own."


def _shape(graph: AnyGraph) -> Iterator[str]:
    reached = reachable(graph.start)
    if graph.finish.edges:
        yield "An edge leaves 'finish', where the graph ends. Remove it."
    for node in graph.nodes:
        if node is graph.finish:
            continue
        if node not in reached:
            yield f"Nothing leads to {node.name!r}. Add an edge to it, or remove it."
        if not node.edges:
            yield f"{node.name!r} is a dead end. Add an edge from it, such as {node.name}.to(graph.finish)."
        elif graph.finish not in reachable(node):
            yield f"There is no way from {node.name!r} to the finish. Add an edge to graph.finish."
        if always := next((edge for edge in node.edges if not edge.label), None):
            for later in node.edges[node.edges.index(always) + 1 :]:
                yield (
                    f"The edge from {node.name!r} to {later.target.name!r} is never tried, since the one to "
                    f"{always.target.name!r} always accepts. Give that one a condition, or declare it last."
                )


def _signatures(graph: AnyGraph) -> Iterator[str]:
    for node in graph.nodes:
        if not isinstance(node, FunctionNode):
            continue
        name = getattr(node.function, "__name__", node.name)
        if _is(node.output.annotation, Graph, Node):
            yield f"{name!r} makes a strategy or a node, and is not one itself. Call it: {name}(...)."


def _is(annotation: Any, *classes: type) -> bool:
    kind = get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, classes)


def _types(graph: AnyGraph) -> Iterator[str]:
    for node in graph.nodes:
        for kind in dict.fromkeys([node.input, node.output]):
            try:
                kind.schema()
            except PydanticUserError:
                yield f"{node.name!r} uses {kind.name}, which cannot be stored as JSON. Use a pydantic model."
        for edge in node.edges:
            yield from _edge_types(node, edge)


def _edge_types(node: AnyNode, edge: Edge) -> Iterator[str]:
    given, target = node.output.annotation, edge.target
    for stage in edge.stages:
        if stage.needs and not (_fits(given, stage.needs) or _fits(stage.needs, given)):
            yield (
                f"The edge from {node.name!r} to {target.name!r} never accepts: it looks for "
                f"{value_type(stage.needs).name} in a value of {value_type(given).name}. Change the test or the type."
            )
        given = stage.gives or given
    # A condition may narrow a union in ways that cannot be seen from here.
    enough = any if edge.label else all
    if not enough(_fits(member, target.input.annotation) for member in members(given)):
        yield (
            f"{node.name!r} gives {value_type(given).name}, but {target.name!r} takes {target.input.name}. "
            "Put .transform(...) or .on(Type) on the edge."
        )


def reachable(start: AnyNode) -> set[AnyNode]:
    found, frontier = {start}, [start]
    while frontier:
        fresh = {edge.target for edge in frontier.pop().edges} - found
        found |= fresh
        frontier += fresh
    return found


def _fits(given: Any, taken: Any) -> bool:
    """False only for a plain mismatch. What this cannot judge is validated when the value passes."""
    if len(members(given)) > 1 or len(members(taken)) > 1:
        return any(_fits(one, other) for one in members(given) for other in members(taken))
    given_class, taken_class = get_origin(given) or given, get_origin(taken) or taken
    plain = all(isinstance(kind, type) and kind.__module__ != "typing" for kind in (given_class, taken_class))
    if not plain or (given, taken) == (int, float):
        return True
    try:
        return issubclass(given_class, taken_class) and all(map(_fits, get_args(given), get_args(taken)))
    except TypeError:  # A TypedDict or a protocol cannot be compared.
        return True
