"""Ready nodes. Put one in a graph with `graph.add(...)`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import create_model
from typing_extensions import TypeForm

from agentq.context.base import ReadContext
from agentq.context.compression import Chunks, Compression, Facts, LastMessages, WholeHistory, estimate_tokens
from agentq.context.context import Context
from agentq.core.callables import Callback
from agentq.errors import ConfigError
from agentq.graph.kinds import ExecuteNode, FunctionNode
from agentq.graph.node import Node
from agentq.llm.messages import Document, Image, Message, Reply, ToolCall, ToolResult
from agentq.tools.tool import AnyTool, Tool

__all__ = [
    "Chunks", "Compression", "Facts", "LastMessages", "Prompt", "WholeHistory", "append_prompt", "call_tool",
    "choose_tools", "compress_history", "estimate_tokens", "execute_tool", "execute_tools", "llm_request",
    "llm_request_structured", "send_result", "send_results",
]  # fmt: skip

T = TypeVar("T")
Prompt = str | list[str | Image | Document]
"""Text, or a list of text, images and documents."""
R = TypeVar("R")
Makes = Callable[[T], R | Awaitable[R]] | Callable[[ReadContext, T], R | Awaitable[R]]
ToolUse = Literal["allowed", "forbidden", "required"]

_CHOOSE = "Do not start on this task yet. Name the tools that it may need, and no others. The task:\n\n"


def llm_request(name: str = "ask", *, tools: ToolUse = "allowed", parallel_calls: bool = True) -> Node[Prompt, Reply]:
    """A node that appends its input as a user's message, calls the model, and gives the `Reply`.

    Args:
        tools: Whether the model may call tools. With "required", a reply in text gets a reminder and is asked again.
        parallel_calls: False asks for one call a reply at most.
    """
    return _request(name, Prompt, Message.user, tools, parallel_calls)


def llm_request_structured(output: TypeForm[T], name: str = "ask_structured", *, repairs: int = 2) -> Node[Prompt, T]:
    """A node that appends its input as a user's message, and gives the model's answer as a validated value.

    Args:
        output: The type of the answer, such as a pydantic model.
        repairs: How often an invalid answer is sent back to be corrected, before the run fails with
            `invalid_output`.
    """

    def request(ctx: Context, prompt: Prompt) -> T:
        answer: T = ctx.llm.call(prompt, output=output, repairs=repairs)
        return answer

    return FunctionNode(request, name=name, input=Prompt, output=output)


def execute_tool(name: str = "execute") -> Node[ToolCall, ToolResult]:
    """A node that runs one call as a task. It does not write the history: `send_result` does."""
    return ExecuteNode(name, many=False, parallel=False)


def execute_tools(name: str = "execute", *, parallel: bool = True) -> Node[list[ToolCall], list[ToolResult]]:
    """A node that runs each call as a task, and gives the results in call order. `send_results` sends them on.

    Args:
        parallel: False runs them one after another, for tools that share state.
    """
    return ExecuteNode(name, many=True, parallel=parallel)


def send_result(
    name: str = "send", *, tools: ToolUse = "allowed", parallel_calls: bool = True
) -> Node[ToolResult, Reply]:
    """A node that appends a tool's result, and calls the model. Its options are those of `llm_request`."""
    return _request(name, ToolResult, lambda result: Message.tool([result]), tools, parallel_calls)


def send_results(
    name: str = "send", *, tools: ToolUse = "allowed", parallel_calls: bool = True
) -> Node[list[ToolResult], Reply]:
    """A node that appends results as one message, and calls the model. Its options are those of `llm_request`."""
    return _request(name, list[ToolResult], Message.tool, tools, parallel_calls)


def call_tool(tool: AnyTool, name: str | None = None) -> Node[dict[str, Any], ToolResult]:
    """A node that runs `tool` as a task, with its input as the arguments.

    The model need not have the tool, and is told nothing. A failure is a result with `is_error`, and the run goes
    on.
    """
    if not isinstance(tool, Tool):
        raise ConfigError(f"call_tool takes a tool, not {tool!r}. Decorate the function with @tool.")

    def call(ctx: Context, arguments: dict[str, Any]) -> ToolResult:
        return ctx.environment.execute_tool(ToolCall(name=tool.name, arguments=arguments))

    return FunctionNode(call, name=name or tool.name, tools=[tool])


def append_prompt(
    passes: TypeForm[T],
    name: str = "append",
    *,
    user: Prompt | Makes[T, Prompt] = "",
    system: str | Makes[T, str] = "",
) -> Node[T, T]:
    """A node that adds a user's message, a paragraph of the system prompt or both, and passes its input on.

        graph.add(nodes.append_prompt(Order, user=lambda order: f"The order is for {order.sku}."))

    Args:
        passes: The type of the value that it takes and passes on.
        user: The message, or a function of `(value)` or `(ctx, value)` that makes it. It may be async.
        system: The paragraph, or such a function. It is not added if the system prompt has it already.
    """
    if not user and not system:
        raise ConfigError(f"The node {name!r} has nothing to append. Give it user=, system= or both.")
    make_user, make_system = _maker(user, name, "user"), _maker(system, name, "system")

    def append(ctx: Context, value: T) -> T:
        paragraph, present = make_system(ctx, value), ctx.llm.system
        # In a loop, the system prompt would otherwise grow, and void the prompt cache, on every pass.
        if paragraph and f"\n\n{paragraph}\n\n" not in f"\n\n{present}\n\n":
            ctx.llm.system = f"{present}\n\n{paragraph}" if present else paragraph
        if content := make_user(ctx, value):
            ctx.llm.append(Message.user(content))
        return value

    return _passing(append, name, passes)


def compress_history(passes: TypeForm[T], name: str = "compress", *, form: Compression | None = None) -> Node[T, T]:
    """A node that replaces the conversation with a summary, and passes its input on.

    Args:
        passes: The type of the value that it takes and passes on.
        form: What to summarise, and how. By default, `WholeHistory()`.
    """
    compression = WholeHistory() if form is None else form
    if not isinstance(compression, Compression):
        raise ConfigError(f"{form!r} is not a form of compression. Pass an instance, such as nodes.WholeHistory().")

    def compress(ctx: Context, value: T) -> T:
        compression.apply(ctx)
        return value

    return _passing(compress, name, passes)


def choose_tools(
    passes: TypeForm[T], name: str = "choose_tools", *, task: Prompt | Makes[T, Prompt], keep: Sequence[str] = ()
) -> Node[T, T]:
    """A node that has the model pick the tools for a task, and hides the others until its graph finishes.

    Args:
        passes: The type of the value that it takes and passes on.
        task: The task, or a function of `(value)` or `(ctx, value)` that makes it. It may be async.
        keep: The names of tools that stay in any case.
    """
    make_task = _maker(task, name, "task")

    def choose(ctx: Context, value: T) -> T:
        offered = [tool.name for tool in ctx.llm.tools]
        if not (candidates := tuple(item for item in offered if item not in keep)):
            return value
        form = create_model("Tools", tools=(list[Literal[candidates]], ...))  # type: ignore[valid-type]
        about = make_task(ctx, value)
        with ctx.llm.read_session() as llm:
            chosen = dict(llm.call([_CHOOSE, *([about] if isinstance(about, str) else about)], output=form))["tools"]
        ctx.llm.tools = [item for item in offered if item in keep or item in chosen]
        return value

    return _passing(choose, name, passes)


def _maker(given: object, node: str, option: str) -> Callable[[Context, Any], Any]:
    if callable(given):
        return Callback(given, f"{option}= of the node {node!r}", "value")
    return lambda ctx, value: given


def _passing(function: Callable[[Context, T], T], name: str, passes: Any) -> Node[T, T]:
    if isinstance(passes, str | Compression):
        raise ConfigError(
            f"The first argument of the node {name!r} is the type of the value that it passes on, such as str, "
            f"not {passes!r}."
        )
    return FunctionNode(function, name=name, input=passes, output=passes)


def _request(
    name: str, input: Any, message: Callable[[Any], Message], tools: ToolUse, parallel_calls: bool
) -> Node[Any, Reply]:
    def request(ctx: Context, value: Any) -> Reply:
        return ctx.llm.call(message(value), tools=tools, parallel_calls=parallel_calls)

    return FunctionNode(request, name=name, input=input, output=Reply)
