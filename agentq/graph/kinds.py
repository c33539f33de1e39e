"""The kinds of node. Only a function node is a task of its own: the dispatcher handles the others."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypedDict, TypeVar, get_type_hints

from agentq.context.context import Context
from agentq.core.callables import defining
from agentq.core.limits import check_name
from agentq.errors import ConfigError
from agentq.graph.node import Node
from agentq.graph.stages import takes_context
from agentq.llm.messages import ToolCall, ToolResult
from agentq.tools.registry import ToolRegistry, Tools

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)


class NodeOptions(TypedDict, total=False):
    name: str
    queue: str
    timeout: float
    retries: int
    input: Any
    output: Any
    tools: Tools
    branches: Sequence[AnyGraph]
    formerly: Sequence[str]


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
        name = name or getattr(function, "__name__", "")
        self.function = function
        self._takes_context = takes_context(function)
        if input is ... or output is ...:
            annotated_input, annotated_output = self._annotations(name)
            input = annotated_input if input is ... else input
            output = annotated_output if output is ... else output
        if input is ... or output is ...:
            written = getattr(function, "__name__", "")
            written = written if written.isidentifier() else name
            raise ConfigError(
                f"The node {written!r} needs an input and an output type, as in "
                f"`def {written}(ctx: Context, text: str) -> str`, or the options input= and output=."
            )
        if timeout is not None and not timeout > 0:
            raise ConfigError(f"The node {name!r} has timeout={timeout!r}. Use a number of seconds above 0.")
        super().__init__(name, input, output, formerly)
        self.queue = queue and check_name(queue, "a queue")
        self.timeout = timeout
        self.retries = retries
        self.tools = ToolRegistry(tools)
        self.branches = tuple(branches)

    def call(self, ctx: Context, value: Any) -> Any:
        return self.function(ctx, value) if self._takes_context else self.function(value)

    def _annotations(self, name: str) -> tuple[Any, Any]:
        try:
            hints = get_type_hints(defining(self.function), include_extras=True)
        except NameError as error:
            raise ConfigError(f"The node {name!r} has a type that cannot be found: {error}.") from None
        parameters = list(inspect.signature(self.function).parameters)[self._takes_context :]
        return hints.get(parameters[0], ...) if parameters else ..., hints.get("return", ...)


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
