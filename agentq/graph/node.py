"""A node, and the ways out of it: filters and transforms, chained left to right, that end in `.to(target)`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from agentq.context.base import ReadContext
from agentq.core.codec import value_type
from agentq.core.limits import check_name
from agentq.errors import ConfigError
from agentq.graph.stages import REFUSED, Stage, callback, matcher
from agentq.llm.messages import Reply, ToolCall, ToolResult
from agentq.tools.tool import AnyTool

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
T = TypeVar("T")


@dataclass(frozen=True)
class Edge:
    stages: tuple[Stage, ...]
    target: Node[Any, Any]

    @property
    def label(self) -> str:
        return ", ".join(stage.label for stage in self.stages if stage.filters)

    def offer(self, ctx: ReadContext, value: Any) -> Any:
        """The target's input, or `REFUSED`."""
        for stage in self.stages:
            if (value := stage.apply(ctx, value)) is REFUSED:
                break
        return value


class Route(Generic[Out]):
    """The beginning of an edge. Chain filters and transforms on it, and end with `.to(target)`.

    Conditions and transforms are plain functions of `(value)`, or of `(ctx, value)` with a read-only context. Keep
    them quick and free of side effects: they may be evaluated more than once.
    """

    def __init__(self, source: Node[Any, Any], stages: tuple[Stage, ...] = ()) -> None:
        self._source = source
        self._stages = stages

    @overload
    def to(self, target: Node[Out, T], when: Callable[[Out], object] | None = None) -> Node[Out, T]: ...
    @overload
    def to(self, target: Node[Out, T], when: Callable[[ReadContext, Out], object]) -> Node[Out, T]: ...
    def to(self, target: Node[Out, T], when: Callable[..., object] | None = None) -> Node[Out, T]:
        """Adds the edge and gives its target, so that edges can be chained.

        A node's edges are tried in the order they were added, and the first that accepts its output is taken.

            triage.to(deep, when=lambda case: case.hard).to(graph.finish)

        Raises:
            ConfigError: If the target is not a node of the same graph.
        """
        route = self if when is None else self.when(when)
        self._source._connect(Edge(route._stages, target))
        return target

    @overload
    def when(self, condition: Callable[[Out], object]) -> Route[Out]: ...
    @overload
    def when(self, condition: Callable[[ReadContext, Out], object]) -> Route[Out]: ...
    def when(self, condition: Callable[..., object]) -> Route[Out]:
        """Accepts a value for which `condition(value)` or `condition(ctx, value)` is true.

        Raises:
            ConfigError: If the condition is async, or takes other arguments.
        """
        accepts = callback(condition, "condition")
        label = getattr(condition, "__name__", "<lambda>").replace("<lambda>", "when")
        return self._then(Stage(lambda ctx, value: value if accepts(ctx, value) else REFUSED, label, True))

    @overload
    def transform(self, function: Callable[[Out], T]) -> Route[T]: ...
    @overload
    def transform(self, function: Callable[[ReadContext, Out], T]) -> Route[T]: ...
    def transform(self, function: Callable[..., T]) -> Route[T]:
        """Passes on `function(value)` or `function(ctx, value)`, which is checked against the target's type.

        ```python
        triage.transform(lambda case: case.summary).to(quick)
        ```
        """
        return self._then(Stage(callback(function, "transform", yields=True), "transform", False, Any))

    def on(self, kind: type[T]) -> Route[T]:
        """Accepts an instance of this class, such as one member of a union: `classify.on(Refund).to(pay)`."""
        try:
            isinstance(None, kind)
        except TypeError:
            raise ConfigError(
                f"An edge from {self._source.name!r} cannot test for {kind!r}. "
                "Pass .on() a class, such as list for list[str], or use .when(...)."
            ) from None
        return self._pick(value_type(kind).name, kind, kind, lambda ctx, value: value)

    def on_text(self: Route[Reply]) -> Route[str]:
        """Accepts a reply that calls no tool, and gives its text."""
        return self._pick("text", Reply, str, lambda ctx, reply: REFUSED if reply.tool_calls else reply.text)

    def on_tool_calls(self: Route[Reply]) -> Route[list[ToolCall]]:
        """Accepts a reply that calls tools, and gives all of its calls."""
        return self._pick("tool calls", Reply, list[ToolCall], lambda ctx, reply: reply.tool_calls or REFUSED)

    def on_tool_call(
        self: Route[Reply], which: AnyTool | str | Callable[[ToolCall], object] | None = None
    ) -> Route[ToolCall]:
        """Accepts a reply with a call (any, of this tool, or passing this test), and gives the first such call."""
        label, matches = matcher(which, "call")

        def first(ctx: ReadContext, reply: Reply) -> ToolCall:
            return next((call for call in reply.tool_calls if matches(ctx, call)), REFUSED)

        return self._pick(label, Reply, ToolCall, first, which)

    def on_tool_result(
        self: Route[ToolResult], which: AnyTool | str | Callable[[ToolResult], object] | None = None
    ) -> Route[ToolResult]:
        """Accepts a tool's result: any, this tool's, or one that passes this test."""
        label, matches = matcher(which, "result")
        return self._pick(
            label, ToolResult, ToolResult, lambda ctx, item: item if matches(ctx, item) else REFUSED, which
        )

    def _then(self, stage: Stage) -> Route[Any]:
        return Route(self._source, (*self._stages, stage))

    def _pick(
        self, label: str, needs: Any, gives: Any, pick: Callable[[ReadContext, Any], Any], which: object = None
    ) -> Route[Any]:
        def apply(ctx: ReadContext, value: Any) -> Any:
            return pick(ctx, value) if isinstance(value, needs) else REFUSED

        return self._then(Stage(apply, label, True, gives, needs, which))


class Owner(Protocol):
    """The graph that a node stands in."""

    nodes: list[Node[Any, Any]]


class Node(Route[Out], Generic[In, Out]):
    """One step of a graph, from `In` to `Out`. `graph.node(...)` and `graph.add(...)` give one.

    Lead an edge from it with `.to(target)`, after any filters and transforms:

        ask.on_tool_calls().to(execute)
        ask.on_text().to(graph.finish)
    """

    def __init__(self, name: str, input: Any, output: Any, formerly: Sequence[str] = ()) -> None:
        super().__init__(self)
        self.name = check_name(name, "a node")
        self.input = value_type(input)
        self.output = value_type(output)
        self.formerly = (formerly,) if isinstance(formerly, str) else tuple(formerly)
        self.edges: list[Edge] = []
        self.owner: Owner | None = None

    def __repr__(self) -> str:
        return f"<Node {self.name}: {self.input.name} -> {self.output.name}>"

    def _copy(self) -> Self:
        """The same node with no edges, so that one definition can stand in several places."""
        twin = copy.copy(self)
        twin._source, twin.edges = twin, []
        return twin

    def _connect(self, edge: Edge) -> None:
        target = edge.target
        if self.owner is None or not isinstance(target, Node) or target.owner is not self.owner:
            raise ConfigError(
                f"An edge cannot go from {self.name!r} to {getattr(target, 'name', target)!r}: they are not nodes "
                "of one graph. Wire what graph.node(...) or graph.add(...) returns."
            )
        self.edges.append(edge)
