"""The kinds of node. Only a function node is a task of its own: the dispatcher handles the others."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Iterator,
    Sequence,
)
from types import GenericAlias
from typing import Any, Protocol, TypedDict, TypeVar, get_args, get_origin

from agentq.context.context import Context
from agentq.core.callables import Callback, name_of
from agentq.core.limits import check_name, check_retries, check_timeout
from agentq.errors import ConfigError
from agentq.graph.node import Node
from agentq.llm.messages import ToolCall, ToolResult
from agentq.tools.registry import ToolRegistry, Tools

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)


class NodeOptions(TypedDict, total=False):
    name: str
    """By default, the function's name."""
    queue: str
    """Runs it on the workers of this queue, rather than the agent's."""
    timeout: float
    """Seconds for each entry into it. Waiting for tools, timers or people does not count."""
    retries: int
    """More attempts after an exception or a time-out. A `RunFailed` is never retried."""
    input: Any
    """The type that it takes, in place of the annotation."""
    output: Any
    """The type that it gives, in place of the annotation."""
    tools: Tools
    """Tools that it may run, and that the model is not offered."""
    branches: Sequence[AnyGraph]
    """The graphs that it may run with `ctx.branch`."""
    formerly: Sequence[str]
    """Its earlier names, for runs that began before it was renamed."""


class AnyGraph(Protocol):
    """A graph's parts, which is all that a node needs of the graphs inside it."""

    name: str
    nodes: list[Node[Any, Any]]
    start: Node[Any, Any]
    finish: Node[Any, Any]
    tools: ToolRegistry | None
    extra_tools: ToolRegistry
    model: str | None


class FunctionNode(Node[In, Out]):
    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        queue: str | None = None,
        timeout: float | None = None,
        retries: int = 0,
        input: Any = ...,
        output: Any = ...,
        tools: Tools = (),
        branches: Sequence[AnyGraph] = (),
        formerly: Sequence[str] = (),
    ) -> None:
        if not callable(function):
            raise ConfigError(
                f"{function!r} is not a function. To name a node, write @graph.node(name=...). "
                "To add a ready node or a subgraph, use graph.add(...)."
            )
        name = name or name_of(function)
        written = name_of(function) if name_of(function).isidentifier() else name
        self.function = function
        self._callback = Callback(function, f"The node {written!r}", "value", yields=True)
        try:
            input = self._callback.value_type() if input is ... else input
            output = _finished(self._callback.result_type(), self._callback.is_generator) if output is ... else output
        except NameError as error:
            raise ConfigError(f"The node {written!r} has a type that cannot be found: {error}.") from None
        if input is ... or output is ...:
            raise ConfigError(
                f"The node {written!r} needs an input and an output type, as in "
                f"`def {written}(ctx: Context, text: str) -> str`, or the options input= and output=."
            )
        check_timeout(f"The node {name!r}", "timeout", timeout)
        check_retries(f"The node {name!r}", retries)
        super().__init__(name, input, output, formerly)
        self.queue = queue and check_name(queue, "a queue")
        self.timeout = timeout
        self.retries = retries or 0
        self.tools = ToolRegistry(tools)
        self.branches = _graphs(branches, name)

    def call(self, ctx: Context, value: Any) -> Any:
        return self._callback(ctx, value)


def _graphs(branches: Sequence[AnyGraph], node: str) -> tuple[AnyGraph, ...]:
    if isinstance(branches, Iterable):
        listed = tuple(branches)
        if all(hasattr(branch, "nodes") for branch in listed):
            return listed
    raise ConfigError(f"The branches= of the node {node!r} must be a list of graphs. Graph.of(function) makes one.")


def _finished(annotation: Any, is_generator: bool) -> Any:
    """The type of what a function comes to, once it is awaited or its items are gathered."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation) or (Any,)
    if origin in (Awaitable, Coroutine):
        return arguments[-1]
    if origin in (Iterator, Generator, AsyncIterable, AsyncIterator, AsyncGenerator) or (
        is_generator and origin is Iterable
    ):
        return GenericAlias(list, arguments[:1])
    return annotation


class ExecuteNode(Node[In, Out]):
    """Its tasks are its tool calls: the dispatcher sends them and gathers their results."""

    def __init__(self, name: str, *, many: bool, parallel: bool) -> None:
        super().__init__(name, list[ToolCall] if many else ToolCall, list[ToolResult] if many else ToolResult)
        self.many = many
        self.parallel = parallel


class SubgraphNode(Node[In, Out]):
    def __init__(self, graph: AnyGraph) -> None:
        super().__init__(graph.name, graph.start.input.annotation, graph.finish.output.annotation)
        self.graph = graph


def inner_graphs(node: Node[Any, Any], path: str) -> dict[str, AnyGraph]:
    """The graphs inside the node at `path`, by their own paths."""
    if isinstance(node, SubgraphNode):
        return {path: node.graph}
    if isinstance(node, FunctionNode):
        return {f"{path}/{branch.name}": branch for branch in node.branches}
    return {}
