"""Turns what a tool returned into what the model is sent."""

from typing import Any

from pydantic_core import to_json

from agentq.llm.messages import Document, Image, ToolCall, ToolResult


def success(call: ToolCall, value: Any) -> ToolResult:
    """Raises `ValueError` if the value cannot be encoded."""
    items = value if isinstance(value, list | tuple) else [value]
    media = [item for item in items if isinstance(item, Image | Document)]
    rest = [item for item in items if not isinstance(item, Image | Document)] if media else [value]
    text = "\n".join(item if isinstance(item, str) else to_json(item).decode() for item in rest)
    return ToolResult(call_id=call.id, name=call.name, text=text.encode(errors="replace").decode(), media=media)


def failure(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call_id=call.id, name=call.name, text=text, is_error=True)


def shortened(result: ToolResult, limit: int) -> ToolResult:
    """Done before the result is first sent: a later change would void the prompt cache and the thinking after it."""
    if len(result.text) <= limit:
        return result
    mark = f"\n[... {len(result.text) - limit:,} characters left out ...]\n"
    return result.model_copy(update={"text": result.text[: limit - limit // 4] + mark + result.text[-(limit // 4) :]})
