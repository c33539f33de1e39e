"""Translates to and from the JSON of the Messages API."""

import base64
import hashlib
from typing import Any

from anthropic import transform_schema
from pydantic_core import to_json

from agentq.llm.messages import Document, Image, Message, Part, ProviderBlock, Reply, Text, ToolCall, ToolResult, Usage
from agentq.llm.model import ModelRequest, ToolSpec

Block = dict[str, Any]
_THINKING = ("thinking", "redacted_thinking")


def encode(request: ModelRequest) -> tuple[dict[str, Any], str]:
    """The request's body, and the digest that its reply's thinking blocks will be bound to."""
    body: dict[str, Any] = {"model": request.model, "max_tokens": request.max_tokens}
    system, output_config = request.system or "", {}
    if request.effort:
        output_config["effort"] = request.effort
    if request.output_schema is not None:
        if native := _enforceable(request.output_schema):
            output_config["format"] = {"type": "json_schema", "schema": native}  # type: ignore[assignment]
        else:
            system += f"\n\nAnswer with JSON alone, in this schema: {to_json(request.output_schema).decode()}"
    if output_config:
        body["output_config"] = output_config
    if system.strip():
        body["system"] = system.strip()
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if not request.allow_tools:
            body["tool_choice"] = {"type": "none"}
        elif not request.parallel_calls:
            body["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}

    prefix = hashlib.blake2b(to_json([request.model, body.get("system"), body.get("tools")]), digest_size=8)
    turns: list[Block] = []
    for message in request.messages:
        blocks = [_block(part) for part in message.parts]
        # The API refuses a thinking block once anything before it has changed.
        if message.prefix != prefix.hexdigest():
            blocks = [block for block in blocks if block["type"] not in _THINKING]
        role = "assistant" if message.role == "assistant" else "user"
        prefix.update(to_json([role, blocks]))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    body["messages"] = turns
    return body, prefix.hexdigest()


def decode(message: dict[str, Any], prefix: str) -> Reply:
    # Compatible servers leave out usage fields, or all of them.
    counts = {name: count or 0 for name, count in (message.get("usage") or {}).items()}
    read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    usage = Usage(
        input_tokens=counts.get("input_tokens", 0) + read + written,
        output_tokens=counts.get("output_tokens", 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    parts = [_part(block) for block in message["content"]]
    return Reply(
        message=Message(role="assistant", parts=parts, prefix=prefix), stop_reason=message["stop_reason"], usage=usage
    )


def _part(block: Block) -> Part:
    if block["type"] == "text":
        return Text(text=block["text"], citations=block.get("citations"))
    if block["type"] == "tool_use":
        arguments = block["input"] if isinstance(block.get("input"), dict) else {}
        return ToolCall(id=block.get("id") or "", name=block["name"], arguments=arguments)
    return ProviderBlock(block=block)


def _block(part: Part) -> Block:
    match part:
        case Text():
            return {"type": "text", "text": part.text} | ({"citations": part.citations} if part.citations else {})
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            text = [{"type": "text", "text": part.text}] if part.text.strip() else []
            content = text + [_block(media) for media in part.media] or [{"type": "text", "text": "(no output)"}]
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": content, "is_error": part.is_error}
        case ProviderBlock():
            return part.block
        case _:
            return {"type": part.type, "source": _source(part)}


def _source(media: Image | Document) -> Block:
    if media.url:
        return {"type": "url", "url": media.url}
    if media.data is None:
        return {"type": "file", "file_id": media.file_id}
    if isinstance(media, Document) and media.media_type != "application/pdf":
        text = base64.b64decode(media.data).decode(errors="replace")
        return {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "base64", "media_type": media.media_type, "data": media.data}


def _tool(tool: ToolSpec) -> Block:
    described = {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
    if tool.strict and (schema := _enforceable(tool.schema)):
        return described | {"input_schema": schema, "strict": True}
    return described


def _enforceable(schema: Block) -> Block | None:
    """The schema as the API can enforce it, or None where that would change its meaning."""
    definitions = schema.get("$defs", {})

    def fits(node: Any, inside: tuple[str, ...]) -> bool:
        if isinstance(node, list):
            return all(fits(item, inside) for item in node)
        if not isinstance(node, dict):
            return True
        if isinstance(reference := node.get("$ref"), str):
            name = reference.rpartition("/")[2]
            return name not in inside and fits(definitions.get(name), (*inside, name))
        # The SDK would turn a mapping into an object that can only be empty.
        if node.get("type") == "object" and (node.get("additionalProperties") or "properties" not in node):
            return False
        return "prefixItems" not in node and all(fits(node[key], inside) for key in node if key != "$defs")

    try:
        return transform_schema(schema) if fits(schema, ()) else None
    except ValueError:
        return None
