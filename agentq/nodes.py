"""Ready nodes. Put one in a graph with `graph.add(...)`."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from agentq.context.context import Context
from agentq.graph.node import ExecuteNode, FunctionNode, Node
from agentq.llm.messages import Document, Image, Message, Reply, ToolCall, ToolResult

__all__ = ["execute_tool", "execute_tools", "llm_request", "llm_request_structured", "send_result", "send_results"]

T = TypeVar("T")
Prompt = str | list[str | Image | Document]
ToolUse = Literal["allowed", "forbidden", "required"]


def llm_request(name: str = "ask", *, tools: ToolUse = "allowed", parallel_calls: bool = True) -> Node[Prompt, Reply]:
    """Appends its input as a user's message, and calls the model."""
    return _request(name, Prompt, Message.user, tools, parallel_calls)


def llm_request_structured(output: type[T], name: str = "ask_structured", *, repairs: int = 2) -> Node[Prompt, T]:
    """As `llm_request`, but gives a validated `output`."""

    def request(ctx: Context, prompt: Prompt) -> T:
        return ctx.llm.call(prompt, output=output, repairs=repairs)

    return FunctionNode(request, name=name, input=Prompt, output=output)


def execute_tool(name: str = "execute") -> Node[ToolCall, ToolResult]:
    """Runs one call. It does not write the history: `send_result` does."""
    return ExecuteNode(name, many=False, parallel=False)


def execute_tools(name: str = "execute", *, parallel: bool = True) -> Node[list[ToolCall], list[ToolResult]]:
    """Runs each call as a task, all at once or one after another. Results come in call order."""
    return ExecuteNode(name, many=True, parallel=parallel)


def send_result(
    name: str = "send", *, tools: ToolUse = "allowed", parallel_calls: bool = True
) -> Node[ToolResult, Reply]:
    """Appends a result, and calls the model."""
    return _request(name, ToolResult, lambda result: Message.tool([result]), tools, parallel_calls)


def send_results(
    name: str = "send", *, tools: ToolUse = "allowed", parallel_calls: bool = True
) -> Node[list[ToolResult], Reply]:
    """Appends the results as one message, and calls the model."""
    return _request(name, list[ToolResult], Message.tool, tools, parallel_calls)


def _request(
    name: str, input: Any, message: Callable[[Any], Message], tools: ToolUse, parallel_calls: bool
) -> Node[Any, Reply]:
    def request(ctx: Context, value: Any) -> Reply:
        return ctx.llm.call(message(value), tools=tools, parallel_calls=parallel_calls)

    return FunctionNode(request, name=name, input=input, output=Reply)
