"""Builds a reply from the stream's raw events. The SDK's own helper fails on a server that leaves out the usage."""

import json
from collections.abc import Iterable

from pydantic_core import from_json

from agentq.errors import ModelError
from agentq.llm.claude import usage
from agentq.llm.claude.options import Block
from agentq.llm.messages import PARAGRAPH, ProviderBlock
from agentq.llm.model import ReplyStream
from agentq.llm.progress import Progress, repaired
from agentq.llm.tool_input import read_arguments


def assemble(events: Iterable[Block], stream: ReplyStream) -> Block:
    message: Block = {}
    blocks: dict[int, Block] = {}
    has_text, gap = False, ""
    progress = Progress(stream, lambda: usage.of(message))
    try:
        for event in events:
            match event["type"]:
                case "message_start":
                    message = event["message"]
                    progress.report()
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                    # The stream must add up to `Message.text`.
                    if has_text and ProviderBlock(block=event["content_block"]).is_server_tool:
                        gap = PARAGRAPH
                case "content_block_delta":
                    written = _extend(blocks[event["index"]], delta := event["delta"])
                    if delta["type"] == "text_delta" and delta["text"]:
                        progress.text(gap + delta["text"])
                        has_text, gap = True, ""
                    elif delta["type"] == "thinking_delta":
                        progress.reasoning(delta["thinking"])
                    progress.wrote(written)
                case "message_delta":
                    counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    changes = {name: value for name, value in event["delta"].items() if value is not None}
                    message |= changes | {"usage": (message.get("usage") or {}) | counts}
        if not message.get("stop_reason"):
            raise ModelError(
                "The model's stream ended before its reply did. If this lasts, check ANTHROPIC_BASE_URL.",
                transient=True,
            )
        return message | {"content": [finished(block) for block in blocks.values()]}
    finally:
        if message:
            progress.report(is_final=bool(message.get("stop_reason")))


def _extend(block: Block, delta: Block) -> int:
    """Gives how many characters the model wrote for this."""
    if delta["type"] == "citations_delta":
        block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        return 0
    pieces = {field: piece for field, piece in delta.items() if field != "type" and isinstance(piece, str)}
    block |= {field: value for field, value in delta.items() if isinstance(value, list | dict)}
    for field, piece in pieces.items():
        block[field] = (block.get(field) or "") + piece
    return sum(len(piece) for field, piece in pieces.items() if field != "signature")


def finished(block: Block) -> Block:
    block = {field: repaired(value) if isinstance(value, str) else value for field, value in block.items()}
    written = block.pop("partial_json", "")
    if block["type"] == "tool_use":
        # Some servers send the whole input with the block's start, as an object or as text.
        whole = block.get("input")
        block["input"] = read_arguments(written or (whole if isinstance(whole, str) else json.dumps(whole)))
    elif written:
        block["input"] = from_json(written, allow_partial=True)
    return block
