"""The way out of a node: filters and transforms, chained left to right, that end in `.to(target)`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from agentq.errors import ConfigError
from agentq.llm.messages import Reply, ToolCall, ToolResult
from agentq.tools.tool import AnyTool, Tool
from agentq.values import value_type

if TYPE_CHECKING:
    from agentq.context.base import ReadContext
    from agentq.graph.node import Node

Out = TypeVar("Out", covariant=True)
T = TypeVar("T")

REFUSED: Any = object()


@dataclass(frozen=True)
class Stage:
    apply: Callable[[ReadContext, Any], Any]
    """Gives the next value, or `REFUSED`."""
    label: str
    filters: bool
    gives: Any = None
    """The type of the next value: None if it stays as it was, `Any` if it is not known."""
    needs: Any = None
    """The type that a value must have to pass, if there is one."""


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
    """Conditions and transforms take the value, or a read-only context and the value."""

    def __init__(self, source: Node[Any, Any], stages: tuple[Stage, ...] = ()) -> None:
        self._source = source
        self._stages = stages

    @overload
    def to(self, target: Node[Out, T], when: Callable[[Out], object] | None = None) -> Node[Out, T]: ...
    @overload
    def to(self, target: Node[Out, T], when: Callable[[ReadContext, Out], object]) -> Node[Out, T]: ...
    def to(self, target: Node[Out, T], when: Callable[..., object] | None = None) -> Node[Out, T]:
        """Adds the edge and returns its target. A node's edges are tried in the order they were added."""
        route = self if when is None else self.when(when)
        self._source._connect(Edge(route._stages, target))
        return target

    @overload
    def when(self, condition: Callable[[Out], object]) -> Route[Out]: ...
    @overload
    def when(self, condition: Callable[[ReadContext, Out], object]) -> Route[Out]: ...
    def when(self, condition: Callable[..., object]) -> Route[Out]:
        accepts = _pure(condition)
        label = getattr(condition, "__name__", "<lambda>").replace("<lambda>", "when")
        return self._then(Stage(lambda ctx, value: value if accepts(ctx, value) else REFUSED, label, True))

    @overload
    def transform(self, function: Callable[[Out], T]) -> Route[T]: ...
    @overload
    def transform(self, function: Callable[[ReadContext, Out], T]) -> Route[T]: ...
    def transform(self, function: Callable[..., T]) -> Route[T]:
        return self._then(Stage(_pure(function), "transform", False, Any))

    def on(self, kind: type[T]) -> Route[T]:
        """Accepts one member of a union."""
        try:
            isinstance(None, kind)
        except TypeError:
            raise ConfigError(
                f"An edge from {self._source.name!r} cannot test for {kind!r}. "
                "Pass .on() a class, such as list for list[str], or use .when(...)."
            ) from None
        return self._pick(value_type(kind).name, kind, kind, lambda value: value)

    def on_text(self: Route[Reply]) -> Route[str]:
        """Accepts a reply that calls no tool, and gives its text."""
        return self._pick("text", Reply, str, lambda reply: REFUSED if reply.tool_calls else reply.text)

    def on_tool_calls(self: Route[Reply]) -> Route[list[ToolCall]]:
        """Accepts a reply that calls tools, and gives all of its calls."""
        return self._pick("tool calls", Reply, list[ToolCall], lambda reply: reply.tool_calls or REFUSED)

    def on_tool_call(
        self: Route[Reply], which: AnyTool | str | Callable[[ToolCall], object] | None = None
    ) -> Route[ToolCall]:
        """Accepts a reply with a call (any, of this tool, or passing this test), and gives the first such call."""
        label, matches = _matcher(which, "call")
        return self._pick(label, Reply, ToolCall, lambda reply: next(filter(matches, reply.tool_calls), REFUSED))

    def on_tool_result(
        self: Route[ToolResult], which: AnyTool | str | Callable[[ToolResult], object] | None = None
    ) -> Route[ToolResult]:
        """Accepts a tool's result: any, this tool's, or one that passes this test."""
        label, matches = _matcher(which, "result")
        return self._pick(label, ToolResult, ToolResult, lambda result: result if matches(result) else REFUSED)

    def _then(self, stage: Stage) -> Route[Any]:
        return Route(self._source, (*self._stages, stage))

    def _pick(self, label: str, needs: Any, gives: Any, pick: Callable[[Any], Any]) -> Route[Any]:
        def apply(ctx: ReadContext, value: Any) -> Any:
            return pick(value) if isinstance(value, needs) else REFUSED

        return self._then(Stage(apply, label, True, gives, needs))


def takes_context(function: Callable[..., Any]) -> bool:
    """Whether the function needs two arguments, the first being the context."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-ins, such as `str`, have no signature.
        return False
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(item.default is item.empty and item.kind in positional for item in parameters) >= 2


def _plain(function: Callable[..., T]) -> Callable[..., T]:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f"An edge needs a plain function, not {function!r}. Do slow or async work in a node.")
    return function


def _pure(function: Callable[..., T]) -> Callable[[ReadContext, Any], T]:
    return function if takes_context(_plain(function)) else lambda ctx, value: function(value)


def _matcher(which: AnyTool | str | Callable[[Any], object] | None, noun: str) -> tuple[str, Callable[[Any], object]]:
    if isinstance(which, Tool | str):
        name = which if isinstance(which, str) else which.name
        return f"{name} {noun}", lambda item: item.name == name
    return f"tool {noun}", (lambda item: True) if which is None else _plain(which)
