"""What an error of the API means for the run."""

import re
from contextlib import suppress

import anthropic
import httpx2

from agentq.core import retry_after
from agentq.errors import ModelError
from agentq.llm.claude.wire import Exchange
from agentq.llm.model import is_too_long
from agentq.llm.omissions import Place, Unsendable

_TRANSIENT_TYPES = ("api_error", "overloaded_error", "rate_limit_error", "timeout_error")
_PATH = re.compile(r"messages(?:\.\w+)+")


def grammar_is_too_large(error: anthropic.APIStatusError) -> bool:
    return error.status_code == 400 and bool(re.search("grammar is too large|too complex", _said(error), re.I))


def classify(error: anthropic.APIStatusError, exchange: Exchange) -> ModelError:
    status, headers, said = error.status_code, error.response.headers, _said(error)
    # An error in mid-stream has status 200, and only its type tells what it is.
    label = " ".join(str(word) for word in (status != 200 and status, error.type, error.error_code) if word)
    reason = f"The model API answered {label}: {said}"
    if error.request_id:
        reason += f" (request-id {error.request_id})"
    if status == 402 or (error.error_code or "").endswith("spend_limit_reached") or "API usage limits" in said:
        return ModelError(f"{reason} Raise the account's spend limit, then retry the run.", "model_spend_limit")
    transient = error.type in _TRANSIENT_TYPES if status == 200 else status in (408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient):
        return ModelError(reason, transient=True, retry_after=_retry_after(headers))
    if status in (401, 403):
        # A 403 with a code of its own is about something other than the key, and its message says what.
        return ModelError(reason if error.error_code else f"{reason} Check ANTHROPIC_API_KEY.", "model_auth")
    if status == 413:
        # A gateway's limit can be lower than the API's, and it does not say by how much.
        return exchange.too_large(exchange.size // 4, reason)
    rejected = ModelError(reason, "model_rejected")
    blamed = [] if is_too_long(rejected) else _blamed(error, exchange)
    return Unsendable(dict.fromkeys(blamed, reason)) if blamed else rejected


def _blamed(error: anthropic.APIStatusError, exchange: Exchange) -> list[Place]:
    """The parts that the error lists or names, or else those of the kind it speaks of that were never yet taken."""
    said = _said(error)
    listed = getattr(error.details, "paths", None)
    paths = listed if isinstance(listed, list) else _PATH.findall(said)
    if named := [place for path in paths if (place := exchange.place_of(str(path))) is not None]:
        return named
    files = [item for item in exchange.attachments if "file_id" in item.block["source"]]
    if named := [item.place for item in files if item.block["source"]["file_id"] in said]:
        return named
    if error.error_code == "file_expired":
        return [item.place for item in files]
    kinds = {"image": r"\bimage", "document": r"\b(pdf|document)"}
    return [
        item.place
        for item in exchange.attachments
        if item.place.message >= exchange.unanswered and re.search(kinds[item.block["type"]], said, re.I)
    ]


def _said(error: anthropic.APIStatusError) -> str:
    return str(error.api_message or error.message[:300])


def _retry_after(headers: httpx2.Headers) -> float | None:
    with suppress(KeyError, ValueError):
        return retry_after.seconds(str(float(headers["retry-after-ms"]) / 1000))
    return retry_after.seconds(headers.get("retry-after", ""))
