"""How a request says in plain text what its provider has no field for."""

from typing import Any

from pydantic_core import to_json

from agentq.llm.messages import ToolCall, ToolResult

NO_OUTPUT = "(no output)"
"""Stands for a blank result, which providers refuse."""


def of_tool_part(part: ToolCall | ToolResult) -> str:
    if isinstance(part, ToolCall):
        return f"[I called the tool {part.name} with {to_json(part.arguments).decode()}]"
    return f"{'Error from' if part.is_error else 'Result of'} the tool {part.name}: {part.text}"


def of_document(text: str) -> str:
    return f"A document:\n{text}"


def of_output_schema(schema: dict[str, Any]) -> str:
    """The paragraph that ends the system prompt when the provider cannot enforce the schema."""
    return f"\n\nAnswer with JSON alone, in this schema: {to_json(schema).decode()}"
