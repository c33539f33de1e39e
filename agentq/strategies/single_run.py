"""Call the model, run the tools it asks for, and repeat until it answers."""

from typing import Any

from typing_extensions import TypeForm, TypeVar

from agentq import Context, Graph, Message, ReadContext, ToolResult, nodes
from agentq.nodes import Compression, Prompt
from agentq.strategies.compressing import TOKENS, When, trigger
from agentq.strategies.tool_loop import TEXT, ToolCalls, ToolLoop

T = TypeVar("T", default=str)


def single_run(
    mode: ToolCalls = ToolCalls.SEQUENTIAL, *, output: TypeForm[T] = TEXT, name: str = "single_run"
) -> Graph[Prompt, T]:
    """Calls the model and runs the tools that it asks for, until a reply asks for none. That reply is the answer.

        Agent("trips", strategy=single_run(output=Trip), tools=[weather])

    Args:
        mode: Whether the calls of one reply run in turn or at once.
        output: The type of the answer. By default, text. Every request carries its schema, so a typed answer costs
            no extra call.
    """
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)
    loop = ToolLoop(graph, mode, output)
    graph.start.to(loop.request("ask", Prompt, Message.user))
    loop.execute.to(loop.request("send", list[ToolResult], Message.tool))
    return graph


def single_run_with_history_compression(
    form: Compression | None = None,
    *,
    when: When = TOKENS,
    mode: ToolCalls = ToolCalls.SEQUENTIAL,
    output: TypeForm[T] = TEXT,
    name: str = "single_run",
) -> Graph[Prompt, T]:
    """`single_run`, but it compresses the history before a request that is too long, or that the model refuses as such.

    Args:
        form: What to summarise, and how. By default, `nodes.WholeHistory()`.
        when: The most tokens in a request, with its system prompt and tools. Or a test of `(messages)` or `(ctx,
            messages)`, which should be quick.
        mode: Whether the calls of one reply run in turn or at once.
        output: The type of the answer. By default, text.
    """
    is_due = trigger(when, "when")
    graph: Graph[Any, Any] = Graph(name, input=Prompt, output=output)
    loop = ToolLoop(graph, mode, output, compression=nodes.WholeHistory() if form is None else form)

    def too_long(ctx: ReadContext, value: Prompt | list[ToolResult]) -> object:
        return is_due(ctx, [*ctx.history, _message(value)])

    def record(ctx: Context, value: Prompt | list[ToolResult]) -> None:
        ctx.llm.append(_message(value))

    recorded = graph.node(record)
    compress = graph.add(nodes.compress_history(None, form=form))
    recorded.to(compress).to(loop.request("resume", None, lambda nothing: None))
    graph.start.to(recorded, when=too_long)
    graph.start.to(loop.request("ask", Prompt, Message.user))
    loop.execute.to(recorded, when=too_long)
    loop.execute.to(loop.request("send", list[ToolResult], Message.tool))
    return graph


def _message(value: Any) -> Message:
    return Message.tool(value) if value and isinstance(value[0], ToolResult) else Message.user(value)
