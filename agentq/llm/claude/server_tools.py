"""What a conversation needs once the API has run tools in it."""

from collections.abc import Sequence
from datetime import UTC, datetime

from agentq.llm.claude.options import Block
from agentq.llm.messages import Message, ProviderBlock, ToolResult
from agentq.llm.omissions import Place


def unpaired(messages: Sequence[Message]) -> set[Place]:
    """The calls whose turn was broken off before their result, and the results whose call has been trimmed away.

    The API refuses both. A call is still open while only results of the agent's own tools have come after it, and
    no reply of another provider.
    """
    found: set[Place] = set()
    open_calls: dict[str, Place] = {}
    for at, message in enumerate(messages):
        if any(_breaks_off(messages[call.message], message) for call in open_calls.values()):
            found.update(open_calls.values())
            open_calls.clear()
        if message.role != "assistant":
            continue
        for index, part in enumerate(message.parts):
            if not (isinstance(part, ProviderBlock) and part.is_server_tool):
                continue
            if "tool_use_id" not in part.block:
                open_calls[part.block.get("id", "")] = Place(at, index)
            elif open_calls.pop(part.block["tool_use_id"], None) is None:
                found.add(Place(at, index))
    return found


def _breaks_off(calling: Message, later: Message) -> bool:
    if later.role == "assistant":
        return later.provider != calling.provider and None not in (later.provider, calling.provider)
    return not all(isinstance(part, ToolResult) for part in later.parts)


def container(messages: Sequence[Message]) -> str | None:
    """The one in which the model last ran code, which has its files, unless it has expired."""
    for message in reversed(messages):
        if found := message.provider_data.get("container"):
            return found["id"] if _expiry(found) > datetime.now(UTC) else None
    return None


def _expiry(container: Block) -> datetime:
    try:
        return datetime.fromisoformat(container["expires_at"]).astimezone(UTC)
    except (KeyError, TypeError, ValueError):
        return datetime.max.replace(tzinfo=UTC)


def to_keep(message: Block) -> Block:
    """What of a reply later requests must repeat, and its parts have no place for."""
    kept: Block = {}
    if (used := message.get("container")) and used.get("id"):
        kept["container"] = {"id": used["id"], "expires_at": used.get("expires_at")}
    # The model's code may call the agent's tools, and their results must find their way back to it.
    calls = (block for block in message["content"] if block["type"] == "tool_use" and block.get("caller"))
    if callers := {call.get("id"): call["caller"] for call in calls if call["caller"].get("type") != "direct"}:
        kept["callers"] = callers
    return kept
