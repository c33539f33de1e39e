"""How the strict server reads a request for its scripted model, and writes that model's reply."""

import json
import uuid
from collections.abc import Iterator

from agentq.llm.messages import Message, Part, ProviderBlock, Reply, Text, ToolCall, ToolResult
from agentq.llm.model import ModelRequest, ToolSpec
from agentq.testing import api_rules
from agentq.testing.api_rules import Json


def whole(model: str, reply: Reply, blocks: list[Json]) -> Json:
    message = _start(model, reply)
    return message | _stop(reply) | {"content": blocks, "usage": message["usage"] | _last_counts(reply)}


def _stop(reply: Reply) -> Json:
    stop: Json = {"stop_reason": reply.stop_reason, "stop_sequence": None}
    if reply.stop_reason == "refusal":
        stop["stop_details"] = {"type": "refusal", "category": None, "explanation": reply.stop_detail or None}
    if container := reply.message.provider_data.get("container"):
        stop["container"] = container
    return stop


def _last_counts(reply: Reply) -> Json:
    searches = {"server_tool_use": {"web_search_requests": reply.usage.web_searches, "web_fetch_requests": 0}}
    return {"output_tokens": reply.usage.output_tokens} | (searches if reply.usage.web_searches else {})


def _start(model: str, reply: Reply) -> Json:
    read, written = reply.usage.cache_read_tokens, reply.usage.cache_write_tokens
    usage = {
        "input_tokens": reply.usage.input_tokens - read - written,
        "output_tokens": reply.usage.output_tokens,
        "cache_read_input_tokens": read or None,
        "cache_creation_input_tokens": written or None,
    }
    identity = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    return identity | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


def events(model: str, reply: Reply, blocks: list[Json]) -> Iterator[Json]:
    yield {"type": "message_start", "message": _start(model, reply)}
    for index, block in enumerate(blocks):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _stop(reply), "usage": _last_counts(reply)}
    yield {"type": "message_stop"}


def _pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""

    def split(kind: str, field: str, text: str) -> list[Json]:
        return [{"type": kind, field: text[start : start + 24]} for start in range(0, len(text), 24)]

    match block["type"]:
        case "text":
            cited = [{"type": "citations_delta", "citation": item} for item in block.get("citations", [])]
            empty: Json = {"citations": []} if cited else {}
            return empty | {"text": ""}, cited + split("text_delta", "text", block["text"])
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            return {"input": {}}, split("input_json_delta", "partial_json", json.dumps(block["input"]))
        case "thinking":
            signed = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*split("thinking_delta", "thinking", block["thinking"]), signed]
    return {}, []


def block_of(part: Part) -> Json:
    if isinstance(part, ToolCall):
        return {
            "type": "tool_use",
            "id": part.id or f"toolu_{uuid.uuid4().hex[:24]}",
            "name": part.name,
            "input": part.arguments,
        }
    if isinstance(part, Text) and part.citations:
        return {"type": "text", "text": part.text, "citations": part.citations}
    return part.block if isinstance(part, ProviderBlock) else {"type": "text", "text": getattr(part, "text", "")}


def model_request(request: Json) -> ModelRequest:
    """The request as a scripted model reads it."""
    tool_names = {
        block["id"]: block["name"] for _, block in api_rules.flattened(request) if block["type"] == "tool_use"
    }

    def part(block: Json) -> Part:
        match block["type"]:
            case "text":
                return Text(text=block["text"], citations=block.get("citations"))
            case "tool_use":
                return ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
            case "tool_result":
                id, text = block["tool_use_id"], "".join(item.get("text", "") for item in api_rules.blocks(block))
                return ToolResult(call_id=id, name=tool_names[id], text=text, is_error=block.get("is_error", False))
        return ProviderBlock(block=block)

    messages = []
    for message in request["messages"]:
        parts = [part(block) for block in api_rules.blocks(message)]
        results: list[Part] = [item for item in parts if isinstance(item, ToolResult)]
        # The media of an error result follow it. With no text among them, the results are still the last message.
        if results and not any(isinstance(item, Text) for item in parts):
            results = parts
        messages += [Message(role="tool", parts=results)] if results else []
        messages += [Message(role=message["role"], parts=parts[len(results) :])] if parts[len(results) :] else []
    choice, config = request.get("tool_choice", {}), request.get("output_config", {})
    return ModelRequest(
        model=request["model"],
        messages=messages,
        system=api_rules.system_text(request),
        tools=[
            ToolSpec(tool["name"], tool.get("description", ""), tool["input_schema"])
            for tool in request.get("tools", [])
            if "input_schema" in tool
        ],
        allow_tools=choice.get("type") != "none",
        parallel_calls=not choice.get("disable_parallel_tool_use"),
        output_schema=config.get("format", {}).get("schema"),
        max_tokens=request["max_tokens"],
        effort=config.get("effort"),
    )
