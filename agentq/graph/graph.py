"""A strategy as nodes and edges."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, Unpack, overload

from agentq.context.context import Context
from agentq.context.llm import check_model_name
from agentq.core.callables import check_options, name_of
from agentq.core.limits import check_name
from agentq.errors import ConfigError
from agentq.graph.kinds import AnyGraph, FunctionNode, NodeOptions, SubgraphNode, inner_graphs
from agentq.graph.node import Node
from agentq.tools.registry import ToolRegistry, Tools

In = TypeVar("In")
Out = TypeVar("Out")
A = TypeVar("A")
B = TypeVar("B")
Given = TypeVar("Given", contravariant=True)
Made = TypeVar("Made", covariant=True)


class NodeDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[[Context, A], Awaitable[B]], /) -> Node[A, B]: ...
    @overload
    def __call__(self, function: Callable[[Context, A], B], /) -> Node[A, B]: ...
    @overload
    def __call__(self, function: Callable[[A], Awaitable[B]], /) -> Node[A, B]: ...
    @overload
    def __call__(self, function: Callable[[A], B], /) -> Node[A, B]: ...


class Executes(Protocol[Given, Made]):
    def execute(self, ctx: Context, input: Given, /) -> Made: ...


class Graph(Generic[In, Out]):
    """A strategy made of nodes, joined by edges from `start` to `finish`. Each node runs as its own task.

        graph = Graph("shout", input=str, output=str)

        @graph.node
        def answer(ctx: Context, question: str) -> str:
            return ctx.llm.call(question).text

        graph.start.to(answer).transform(str.upper).to(graph.finish)

    Args:
        name: Its name in the paths of its nodes, when it is a subgraph.
        input: The type that `start` gives.
        output: The type that `finish` takes.
        tools: Replaces the model's tools until it finishes. An empty list hides them all.
        extra_tools: Adds to the model's tools until it finishes.
        model: The name of the model to use until it finishes.
    """

    @overload
    def __init__(
        self,
        name: str,
        *,
        input: type[In],
        output: type[Out],
        tools: Tools | None = None,
        extra_tools: Tools = (),
        model: str | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: Graph[Any, Any],
        name: str,
        *,
        input: Any = str,
        output: Any = str,
        tools: Tools | None = None,
        extra_tools: Tools = (),
        model: str | None = None,
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        input: Any = str,
        output: Any = str,
        tools: Tools | None = None,
        extra_tools: Tools = (),
        model: str | None = None,
    ) -> None:
        self.name = check_name(name, "a graph")
        self.tools = None if tools is None else ToolRegistry(tools)
        self.extra_tools = ToolRegistry(extra_tools)
        self.model = check_model_name(model, f"The graph {name!r}")
        self.nodes: list[Node[Any, Any]] = []
        self.start: Node[In, In] = self._adopt(Node("start", input, input))
        """Gives the graph's input to its first edges."""
        self.finish: Node[Out, Out] = self._adopt(Node("finish", output, output))
        """What reaches it is the graph's output."""

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {self.start.input.name} -> {self.finish.output.name}>"

    @overload
    def node(self, function: Callable[[Context, A], Awaitable[B]], /, **options: Unpack[NodeOptions]) -> Node[A, B]: ...
    @overload
    def node(self, function: Callable[[Context, A], B], /, **options: Unpack[NodeOptions]) -> Node[A, B]: ...
    @overload
    def node(self, function: Callable[[A], Awaitable[B]], /, **options: Unpack[NodeOptions]) -> Node[A, B]: ...
    @overload
    def node(self, function: Callable[[A], B], /, **options: Unpack[NodeOptions]) -> Node[A, B]: ...
    @overload
    def node(self, /, **options: Unpack[NodeOptions]) -> NodeDecorator: ...
    def node(self, function: Callable[..., Any] | None = None, /, **options: Unpack[NodeOptions]) -> Any:
        """Makes a node of a function of `(value)` or `(ctx, value)`, plain or async. Use it as a decorator or a call.

        The node's types come from the annotations, and must be ones that JSON can hold. A generator gives the list
        of its items. A node that waits or is retried is entered again from its top, so put side effects in
        `ctx.once`.

        Args:
            name: By default, the function's name.
            queue: Runs it on the workers of this queue, rather than the agent's.
            timeout: Seconds for each entry into it. Waiting for tools, timers or people does not count.
            retries: More attempts after an exception or a time-out. A `RunFailed` is never retried.
            input: The type that it takes, in place of the annotation.
            output: The type that it gives, in place of the annotation.
            tools: Tools that it may run, and that the model is not offered.
            branches: The graphs that it may run with `ctx.branch`.
            formerly: Its earlier names, for runs that began before it was renamed.

        Raises:
            ConfigError: If the function cannot be called so, or a type is missing.
        """
        check_options(options, NodeOptions.__annotations__, "A node")
        if function is None:
            return lambda function: self.node(function, **options)
        return self._adopt(FunctionNode(function, **options))

    @overload
    def add(
        self, part: AsyncStrategy[A, B], /, *, name: str | None = None, formerly: Sequence[str] = ()
    ) -> Node[A, B]: ...
    @overload
    def add(
        self, part: Node[A, B] | Strategy[A, B], /, *, name: str | None = None, formerly: Sequence[str] = ()
    ) -> Node[A, B]: ...
    def add(self, part: Any, /, *, name: str | None = None, formerly: Sequence[str] = ()) -> Node[Any, Any]:
        """Adds a node from `agentq.nodes`, or any strategy as a subgraph, and gives the node to wire.

            ask = graph.add(nodes.llm_request())

        Args:
            name: By default, the part's own. To add one part twice, give each use a name.
            formerly: Its earlier names, for runs that began before it was renamed.
        """
        node: Node[Any, Any] = part._copy() if isinstance(part, Node) else SubgraphNode(Graph.of(part))
        node.name = check_name(name or node.name, "a node")
        node.formerly += (formerly,) if isinstance(formerly, str) else tuple(formerly)
        return self._adopt(node)

    @overload
    @staticmethod
    def of(strategy: AsyncStrategy[A, B]) -> Graph[A, B]: ...
    @overload
    @staticmethod
    def of(strategy: Strategy[A, B]) -> Graph[A, B]: ...
    @staticmethod
    def of(strategy: Any) -> Graph[Any, Any]:
        """Any strategy as a graph. A function of `(ctx, input)`, or an object's `execute`, is its one node."""
        if isinstance(strategy, Graph):
            return strategy
        function = getattr(strategy, "execute", strategy)
        if isinstance(strategy, type) or not callable(function):
            raise ConfigError(
                f"{strategy!r} is not a strategy. Pass a Graph, a function of (ctx, input), "
                "or an instance with an execute(ctx, input) method."
            )
        name = getattr(strategy, "name", None) or name_of(strategy)
        node: Node[Any, Any] = FunctionNode(function, name="execute")
        graph: Graph[Any, Any] = Graph(name, input=node.input.annotation, output=node.output.annotation)
        graph.start.to(graph.add(node)).to(graph.finish)
        return graph

    def _adopt(self, node: Node[A, B]) -> Node[A, B]:
        node.owner = self
        self.nodes.append(node)
        return node


Strategy: TypeAlias = "Graph[A, B] | Callable[[Context, A], B] | Executes[A, B]"
"""What an agent does: a `Graph`, a function of `(ctx, input)`, or an object with such an `execute` method."""
AsyncStrategy: TypeAlias = "Callable[[Context, A], Awaitable[B]] | Executes[A, Awaitable[B]]"


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def all_graphs(graph: AnyGraph, path: str = "", around: tuple[AnyGraph, ...] = ()) -> Iterator[tuple[str, AnyGraph]]:
    """The graph and every graph inside it, outermost first, each with its path."""
    if graph in around:
        raise ConfigError(f"The graph {graph.name!r} contains itself, at {path!r}. Loop with an edge instead.")
    yield path, graph
    for node in graph.nodes:
        for inner_path, inner in inner_graphs(node, join(path, node.name)).items():
            yield from all_graphs(inner, inner_path, (*around, graph))
