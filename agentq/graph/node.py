"""The kinds of node. Only a function node is a task of its own: the dispatcher handles the others."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypedDict, TypeVar, get_type_hints

from agentq.callables import defining
from agentq.errors import ConfigError
from agentq.graph.route import Edge, Route, takes_context
from agentq.limits import check_name
from agentq.llm.messages import ToolCall, ToolResult
from agentq.tools.registry import ToolRegistry, Tools
from agentq.values import value_type

if TYPE_CHECKING:
    from agentq.context.context import Context
    from agentq.graph.graph import Graph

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
    branches: Sequence[Graph[Any, Any]]
    formerly: Sequence[str]


class Node(Route[Out], Generic[In, Out]):
    """One step of a graph, from `In` to `Out`."""

    def __init__(self, name: str, input: Any, output: Any, formerly: Sequence[str] = ()) -> None:
        super().__init__(self)
        self.name = check_name(name, "a node")
        self.input = value_type(input)
        self.output = value_type(output)
        self.formerly = (formerly,) if isinstance(formerly, str) else tuple(formerly)
        self.edges: list[Edge] = []
        self.owner: Graph[Any, Any] | None = None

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
        branches: Sequence[Graph[Any, Any]] = (),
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
    def __init__(self, graph: Graph[In, Out]) -> None:
        super().__init__(graph.name, graph.start.input.annotation, graph.finish.output.annotation)
        self.graph = graph


def inner_graphs(node: Node[Any, Any], path: str) -> dict[str, Graph[Any, Any]]:
    """The graphs inside the node at `path`, by their own paths."""
    if isinstance(node, SubgraphNode):
        return {path: node.graph}
    if isinstance(node, FunctionNode):
        return {f"{path}/{branch.name}": branch for branch in node.branches}
    return {}
