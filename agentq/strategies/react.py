"""Reason with no tools, then act, and reason again as the results come in."""

from itertools import takewhile
from typing import Any

from typing_extensions import TypeForm, TypeVar

from agentq import ConfigError, Context, Graph, Message, ReadContext, ToolResult
from agentq.nodes import Prompt
from agentq.strategies.tool_loop import TEXT, ToolCalls, ToolLoop

T = TypeVar("T", default=str)

_REASON = "Before you act, think the task through: what is known, what is missing, and what to do next."
_ACT = "Now act on that: call a tool, or give your final answer."


def react(
    interval: int = 1,
    *,
    reasoning_prompt: str = _REASON,
    mode: ToolCalls = ToolCalls.SEQUENTIAL,
    output: TypeForm[T] = TEXT,
    name: str = "react",
) -> Graph[Prompt, T]:
    """`single_run`, with a call in which the model only reasons: at the start, and again as results come in.

    Args:
        interval: How many tool results come in between two such calls.
        reasoning_prompt: What asks it to reason. The reasoning joins the history, but not the text stream.
        mode: Whether the calls of one reply run in turn or at once.
        output: The type of the answer. By default, text.
    """
    if not isinstance(interval, int) or interval < 1:
        raise ConfigError(f"interval={interval!r} is not a number of tool results. Use a whole number from 1.")
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)
    loop = ToolLoop(graph, mode, output)

    def think(ctx: Context, news: Message) -> None:
        ctx.llm.append(news)
        ctx.llm.call(reasoning_prompt, tools="forbidden", stream=False)

    def time_to_reason(ctx: ReadContext, results: list[ToolResult]) -> bool:
        if len(results) >= interval:
            return True
        since = takewhile(lambda message: message.role != "user", reversed(ctx.history))
        return len(results) + sum(len(message.tool_results) for message in since) >= interval

    reason = graph.node(think, name="reason")
    graph.start.transform(Message.user).to(reason).to(loop.request("act", None, lambda nothing: Message.user(_ACT)))
    loop.execute.when(time_to_reason).transform(Message.tool).to(reason)
    loop.execute.to(loop.request("send", list[ToolResult], Message.tool))
    return graph
