"""The cycle of model requests and tool calls that the ready strategies share."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, Literal, TypeVar

from typing_extensions import TypeForm

from agentq import ConfigError, Context, Graph, Message, Node, Reply, nodes
from agentq.strategies.compressing import on_overflow

T = TypeVar("T")

TEXT: Any = str
"""The default of a parameter that names a type."""


class ToolCalls(StrEnum):
    """How the tool calls of one reply are run."""

    SEQUENTIAL = "sequential"
    """All calls of a reply, one after another."""
    PARALLEL = "parallel"
    """All calls of a reply at once. The tools must not share state."""
    SINGLE_RUN_SEQUENTIAL = "single_run_sequential"
    """One call a turn."""


class ToolLoop:
    """Adds requests to a graph. Their calls go to `execute`, and their answers, of the type `answer`, to the finish.

    With `calls_only`, the model must call a tool in every reply, and the caller adds the way to the finish. With
    `compression`, a request that the model refuses as too long is made once more, from a compressed history.
    """

    def __init__(
        self,
        graph: Graph[Any, Any],
        mode: ToolCalls,
        answer: Any = str,
        *,
        calls_only: bool = False,
        compression: nodes.Compression | None = None,
    ) -> None:
        if mode not in list(ToolCalls):
            raise ConfigError(f"{mode!r} is not a mode. Use ToolCalls.{', ToolCalls.'.join(ToolCalls.__members__)}.")
        self._graph = graph
        self._answer = answer
        self._compression = compression
        self._one_call = mode == ToolCalls.SINGLE_RUN_SEQUENTIAL
        self._tools: Literal["allowed", "required"] = "required" if calls_only else "allowed"
        self.execute = graph.add(nodes.execute_tools(parallel=mode == ToolCalls.PARALLEL))

    def request(self, name: str, input: TypeForm[T], message: Callable[[T], Message | None]) -> Node[T, Any]:
        """A node that appends the message made of its input, and calls the model."""
        typed = self._answer is not str
        output = self._answer | Reply if typed else Reply

        def request(ctx: Context, value: T) -> Any:
            return ctx.llm.call(
                message(value),
                output=output if typed else None,
                tools=self._tools,
                parallel_calls=not self._one_call,
                on_overflow=on_overflow(self._compression, ctx),
            )

        node = self._graph.node(request, name=name, input=input, output=output)
        node.on_tool_calls().transform(lambda calls: calls[:1] if self._one_call else calls).to(self.execute)
        if typed:
            node.when(answer).to(self._graph.finish)
        elif self._tools == "allowed":
            node.on_text().to(self._graph.finish)
        return node


def answer(value: object) -> bool:
    return not isinstance(value, Reply)
