"""Compares what today's code asks for with what a past run did, and words the difference."""

import difflib
import json
from collections.abc import Iterator

from pydantic_core import from_json

from agentq.core import masking
from agentq.core.codec import Json, digest
from agentq.llm.model import ModelRequest

_WIDTH, _LINES = 116, 120


def plain(value: object) -> Json:
    """As the record would have it."""
    return from_json(masking.encode(value))


def of_request(request: ModelRequest) -> Json:
    """What the model is told. Ids are made afresh for each run, so calls are numbered in their place."""
    fields: dict[str, Json] = plain(request)
    numbers: dict[str, int] = {}

    def told(part: dict[str, Json]) -> dict[str, Json]:
        for name in part.keys() & {"id", "call_id"}:
            part[name] = numbers.setdefault(part[name], len(numbers) + 1)
        for item in (part, *part.get("media", ())):
            if item.get("data"):
                item["data"] = f"(bytes with the digest {digest(item['data'])})"
        return {name: value for name, value in part.items() if value or name == "text"}

    fields["messages"] = [{message["role"]: list(map(told, message["parts"]))} for message in fields["messages"]]
    return fields


def diff(recorded: Json, now: Json) -> str:
    before, after = (list(_lines(side)) if side else [] for side in (recorded, now))
    lines = list(difflib.unified_diff(before, after, "recorded", "now", lineterm="", n=4))
    more = [f"... and {len(lines) - _LINES:,} more lines"] if len(lines) > _LINES else []
    return "\n".join(lines[:_LINES] + more)


def _lines(value: Json, label: str = "", depth: int = 0) -> Iterator[str]:
    """Much like YAML, so that a prompt's lines differ one by one."""
    indent = "  " * depth
    if isinstance(value, dict | list) and value:
        items = sorted(value.items()) if isinstance(value, dict) else [("-", item) for item in value]
        yield from [f"{indent}{label}"] if label else []
        for name, item in items:
            yield from _lines(item, name if isinstance(value, list) else f"{name}:", depth + bool(label))
    elif isinstance(value, str) and ("\n" in value or len(value) > _WIDTH):
        yield f"{indent}{label}"
        for line in value.splitlines(keepends=True):
            for start in range(0, len(line), _WIDTH):
                yield f"{indent}  {json.dumps(line[start : start + _WIDTH], ensure_ascii=False)}"
    else:
        yield f"{indent}{label} {json.dumps(value, ensure_ascii=False)}"
