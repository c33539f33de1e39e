"""The rules by which the Messages API refuses a request, as far as they are documented."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def signature(request: Json, earlier: list[tuple[str, Json]], thinking: str) -> str:
    """Binds a thinking block to the model, the system prompt, the tools and every block before it."""
    bound = [request["model"], request.get("system"), request.get("tools"), earlier, thinking]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def flattened(request: Json) -> list[tuple[str, Json]]:
    return [(message["role"], block) for message in request["messages"] for block in blocks(message)]


def problems(request: Json, paused: set[str]) -> Iterator[str]:
    """`paused` holds the last block, as JSON, of each turn that the server paused."""
    for field in ("model", "max_tokens", "messages"):
        if not request.get(field):
            yield f"{field}: Field required"
            return
    yield from (
        f"{field}: Extra inputs are not permitted" for field in request.keys() & {"temperature", "top_p", "top_k"}
    )
    yield from _tools(request)
    yield from _turns(request["messages"], paused)
    flat = flattened(request)
    for index, (_, block) in enumerate(flat):
        inner = block["content"] if block["type"] == "tool_result" and isinstance(block.get("content"), list) else []
        if any(item["type"] == "text" and not item["text"].strip() for item in (block, *inner)):
            yield "messages: text content blocks must be non-empty"
        if None in block.values():
            yield f"messages: a {block['type']} block has a null field"
        if block["type"] == "thinking" and block.get("signature") != signature(
            request, flat[:index], block["thinking"]
        ):
            yield "messages: Invalid `signature` in `thinking` block: what came before it has changed"


def _tools(request: Json) -> Iterator[str]:
    tools = request.get("tools", [])
    names = [tool["name"] for tool in tools]
    yield from (
        f"tools: the name {name!r} does not match {_NAME.pattern}" for name in names if not _NAME.fullmatch(name)
    )
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique"
    if sum(bool(tool.get("strict")) for tool in tools) > 20:
        yield "tools: At most 20 tools can be strict"
    if any(tool["input_schema"].get("type") != "object" for tool in tools):
        yield "tools: input_schema.type must be 'object'"
    if request.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: This model does not support forced tool use"
    if "tool_choice" in request and not tools:
        yield "tool_choice: may only be given with tools"


def _turns(messages: list[Json], paused: set[str]) -> Iterator[str]:
    if messages[0]["role"] != "user":
        yield "messages: the first message must be the user's"
    open_calls: list[str] = []
    seen: set[str] = set()
    for index, message in enumerate(messages):
        content = blocks(message)
        if not content:
            yield f"messages.{index}: content must be non-empty"
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        if sorted(results) != sorted(open_calls):
            yield f"messages.{index}: tool_use ids {open_calls} need exactly their tool_result blocks, not {results}"
        if any(block["type"] != "tool_result" for block in content[: len(results)]):
            yield f"messages.{index}: tool_result blocks must come before any other content"
        open_calls = [block["id"] for block in content if block["type"] == "tool_use"]
        for id in open_calls:
            if id in seen or not _NAME.fullmatch(id):
                yield f"messages.{index}: tool_use ids must be unique and match {_NAME.pattern}"
            seen.add(id)
    last = messages[-1]
    if last["role"] == "assistant" and json.dumps(blocks(last)[-1:], sort_keys=True) not in paused:
        yield "messages: This model does not support assistant message prefill"
