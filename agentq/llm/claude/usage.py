"""Reads what a reply has used."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from agentq.llm.claude.options import Block
from agentq.llm.messages import Usage
from agentq.llm.prices import Itemized

# The reply's own counts leave out these turns.
_COUNTED_APART = ("compaction", "advisor_message")


def of(message: Block, batched: bool = False) -> Usage:
    reported = message.get("usage") or {}
    turns = reported.get("iterations") or []
    by_model: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    # Where the API has fallen back to another model, the reply's own counts are that model's.
    served_by = next((turn.get("model") for turn in turns if turn.get("type") == "fallback_message"), None)
    by_model[served_by].update(_counts(reported))
    for turn in turns:
        if turn.get("type") in _COUNTED_APART:
            by_model[turn.get("model")].update(_counts(turn))
    return _usage(by_model, batched, reported.get("speed"))


def _usage(by_model: Mapping[str | None, Counter[str]], batched: bool, speed: str | None) -> Usage:
    total = sum(by_model.values(), Counter[str]())
    others = {model: Itemized.model_validate(counts) for model, counts in by_model.items() if model}
    if not (others or batched or speed == "fast" or total["hour_cache_tokens"]):
        return Usage.model_validate(total)
    return Itemized.model_validate({**total, "other_models": others, "batched": batched, "fast": speed == "fast"})


def _counts(reported: Block) -> dict[str, int]:
    # Compatible servers leave out usage fields, or all of them.
    read, written = reported.get("cache_read_input_tokens") or 0, reported.get("cache_creation_input_tokens") or 0
    return {
        "input_tokens": (reported.get("input_tokens") or 0) + read + written,
        "output_tokens": reported.get("output_tokens") or 0,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "hour_cache_tokens": min((reported.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0, written),
        "web_searches": (reported.get("server_tool_use") or {}).get("web_search_requests") or 0,
    }
