"""Turns an MCP tool's result into what a tool of our own would return."""

import mcp_types as types
from pydantic_core import from_json, to_json

from agentq.core.codec import Json
from agentq.errors import ToolError, describe
from agentq.llm.messages import Content, Document, Image


def content(result: types.CallToolResult) -> Content:
    """Raises `ToolError` for a result that the server marks as an error."""
    parts = [_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _repeats(data, [part for part in parts if isinstance(part, str)]):
        parts.append(to_json(data).decode())
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        raise ToolError("\n".join(texts))
    return parts if len(texts) < len(parts) else "\n".join(texts)


def _repeats(data: Json, texts: list[str]) -> bool:
    """Most servers send their data as text too. The SDKs wrap what is no object, and send a list item by item."""
    values = [_parsed(text) for text in texts]
    said = [*texts, *values, texts, values] if texts else []
    return data in said or data in [{"result": value} for value in said]


def _parsed(text: str) -> Json:
    try:
        return from_json(text)
    except ValueError:
        return text


def _part(block: types.ContentBlock) -> str | Image | Document:
    match block.resource if isinstance(block, types.EmbeddedResource) else block:
        case types.TextContent(text=text) | types.TextResourceContents(text=text):
            return text
        case types.ResourceLink(name=name, uri=uri):
            return f"{name}: {uri}"
        case types.ImageContent(data=data, mime_type=kind) | types.BlobResourceContents(blob=data, mime_type=kind):
            return _media(data, kind or "Binary")
        case other:
            return _left_out(getattr(other, "mime_type", None) or "Binary")


def _media(data: str, kind: str) -> str | Image | Document:
    try:
        if kind.startswith("image/"):
            return Image(data=data, media_type=kind)
        if kind == "application/pdf" or kind.startswith("text/"):
            return Document(data=data, media_type=kind)
    except ValueError as error:  # The call has run, and must not run again for this.
        return _left_out(kind, describe(error))
    return _left_out(kind)


def _left_out(kind: str, why: str = "the model cannot read it.") -> str:
    return f"[{kind} content was left out: {why}]"
