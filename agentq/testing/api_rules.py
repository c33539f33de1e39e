"""The rules by which the Messages API refuses a request, as far as they are documented.

They share no code with the adapter, so that a mistake in one shows against the other.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from agentq.testing import media_rules

Json = dict[str, Any]

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_THINKING = ("thinking", "redacted_thinking")


def signature(request: Json, earlier: list[tuple[str, Json]], thinking: str) -> str:
    """Binds a thinking block to the model, the system prompt, the tools and every block before it."""
    tools = [_unmarked(tool) for tool in request.get("tools", [])]
    before = [(role, _unmarked(block)) for role, block in earlier]
    bound = [request["model"], system_text(request), tools or None, before, thinking]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def _unmarked(block: Json) -> Json:
    return {name: value for name, value in block.items() if name != "cache_control"}


def system_text(request: Json) -> str | None:
    system = request.get("system")
    return "".join(block["text"] for block in system) if isinstance(system, list) else system


def blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def flattened(request: Json) -> list[tuple[str, Json]]:
    return [(message["role"], block) for message in request["messages"] for block in blocks(message)]


def ending(content: list[Json]) -> str:
    """What a paused turn is known by when it comes back."""
    return json.dumps([_unmarked(block) for block in content if block["type"] not in _THINKING][-1:], sort_keys=True)


def problems(request: Json, paused: set[str]) -> Iterator[str]:
    """`paused` holds the `ending` of each turn that the server paused."""
    for field in ("model", "max_tokens", "messages"):
        if not request.get(field):
            yield f"{field}: Field required"
            return
    yield from (
        f"{field}: Extra inputs are not permitted" for field in request.keys() & {"temperature", "top_p", "top_k"}
    )
    if json.dumps(request).count('"cache_control": {') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    yield from _tools(request)
    yield from _turns(request["messages"], paused)
    yield from _server_calls(request["messages"])
    yield from _enforced_schemas(request)
    earlier: list[tuple[str, Json]] = []
    for at, message in enumerate(request["messages"]):
        for index, block in enumerate(blocks(message)):
            path = f"messages.{at}.content.{index}"
            inner = blocks(block) if block["type"] == "tool_result" and block.get("content") else []
            if any(item["type"] == "text" and not item["text"].strip() for item in (block, *inner)):
                yield f"{path}: text content blocks must be non-empty"
            if None in block.values():
                yield f"{path}: a {block['type']} block has a null field"
            if block.get("is_error") and any(item["type"] != "text" for item in inner):
                yield f"{path}: all content must be type `text` if `is_error` is true"
            if block["type"] == "tool_use" and not (_NAME.fullmatch(block["name"]) and type(block["input"]) is dict):
                yield f"{path}: a tool_use needs a name that matches {_NAME.pattern}, and an object as its input"
            if block["type"] == "thinking" and block.get("signature") != signature(request, earlier, block["thinking"]):
                yield f"{path}: Invalid `signature` in `thinking` block: what came before it has changed"
            earlier.append((message["role"], block))
    yield from media_rules.problems(request)


def _enforced_schemas(request: Json) -> Iterator[str]:
    schemas = [tool["input_schema"] for tool in request.get("tools", []) if tool.get("strict")]
    if output := request.get("output_config", {}).get("format", {}).get("schema"):
        schemas.append(output)
        if "anyOf" in output and "$defs" in output:
            yield "output_config.format.schema: For 'anyOf', '$defs' is not supported"
    if any(_is_recursive(schema, schema.get("$defs", {}), ()) for schema in schemas):
        yield "Recursive schemas are not supported"
    parameters = [parameter for schema in schemas for parameter in _parameters(schema)]
    if (unions := sum("anyOf" in field or type(field.get("type")) is list for _, field, _ in parameters)) > 16:
        yield f"Schemas contain too many parameters with union types ({unions}). The limit is 16."
    if (optional := sum(not required for _, _, required in parameters)) > 24:
        yield f"Schemas contain too many optional parameters ({optional}). The limit is 24."


def enforced_parameters(request: Json) -> int:
    """How many parameters the request's strict tools and output schema have, as a measure of its grammar."""
    strict = [tool["input_schema"] for tool in request.get("tools", []) if tool.get("strict")]
    return len(list(_parameters([strict, request.get("output_config", {}).get("format")])))


def _parameters(node: Any) -> Iterator[tuple[str, Json, bool]]:
    """The name and schema of every property at any depth, and whether it is required."""
    if isinstance(node, list):
        for item in node:
            yield from _parameters(item)
    elif isinstance(node, dict):
        for keyword, value in node.items():
            if keyword == "properties" and isinstance(value, dict):
                required = node["required"] if isinstance(node.get("required"), list) else []
                for name, field in value.items():
                    yield name, field if isinstance(field, dict) else {}, name in required
                    yield from _parameters(field)
            elif keyword not in ("default", "examples", "const", "enum"):
                yield from _parameters(value)


def _is_recursive(node: Any, definitions: Json, entered: tuple[str, ...]) -> bool:
    if isinstance(node, dict) and isinstance(node.get("$ref"), str):
        name = node["$ref"].rpartition("/")[2]
        return name in ("#", *entered) or _is_recursive(definitions.get(name), definitions, (*entered, name))
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return any(_is_recursive(child, definitions, entered) for child in children)


def _tools(request: Json) -> Iterator[str]:
    tools = request.get("tools", [])
    if any(tool.get("defer_loading") and "cache_control" in tool for tool in tools):
        yield "tools: a tool with defer_loading cannot have cache_control"
    names = [tool["name"] for tool in tools if "name" in tool]
    yield from (
        f"tools: the name {name!r} does not match {_NAME.pattern}" for name in names if not _NAME.fullmatch(name)
    )
    if len(set(names)) < len(names):
        yield "tools: Tool names must be unique"
    if sum(bool(tool.get("strict")) for tool in tools) > 20:
        yield "tools: At most 20 tools can be strict"
    own = [(index, tool) for index, tool in enumerate(tools) if tool.get("type", "custom") == "custom"]
    if any(tool.get("input_schema", {}).get("type") != "object" for _, tool in own):
        yield "tools: input_schema.type must be 'object'"
        return
    for index, tool in own:
        if tool["input_schema"].keys() & {"oneOf", "allOf", "anyOf"}:
            yield f"tools.{index}.input_schema: does not support oneOf, allOf, or anyOf at the top level"
        for name, _, _ in _parameters(tool["input_schema"]):
            if not _PROPERTY.fullmatch(name):
                yield f"tools.{index}.input_schema: the property key {name!r} does not match {_PROPERTY.pattern}"
    if request.get("tool_choice", {}).get("type") in ("any", "tool"):
        yield "tool_choice: This model does not support forced tool use"
    if "tool_choice" in request and not tools:
        yield "tool_choice: may only be given with tools"


def _server_calls(messages: list[Json]) -> Iterator[str]:
    """A call that the API runs has its result in the same turn, which results of the caller's tools do not end."""
    open_calls: set[str] = set()
    for index, message in enumerate(messages):
        for block in blocks(message):
            if block["type"] in ("server_tool_use", "mcp_tool_use"):
                open_calls.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                if block["tool_use_id"] not in open_calls:
                    yield f"messages.{index}: unexpected `tool_use_id` in a `{block['type']}` block"
                open_calls.discard(block["tool_use_id"])
            elif open_calls and message["role"] == "user" and block["type"] != "tool_result":
                yield f"messages.{index}: the server tool uses {sorted(open_calls)} have no result"


def _turns(messages: list[Json], paused: set[str]) -> Iterator[str]:
    if messages[0]["role"] != "user":
        yield "messages: the first message must be the user's"
    open_calls: list[str] = []
    seen: set[str] = set()
    for index, message in enumerate(messages):
        content = blocks(message)
        if not content:
            yield f"messages.{index}: content must be non-empty"
        elif message["role"] == "assistant" and content[-1]["type"] in _THINKING:
            yield f"messages.{index}: The final block in an assistant message cannot be `thinking`"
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
    if last["role"] == "assistant" and ending(blocks(last)) not in paused:
        yield "messages: This model does not support assistant message prefill"
