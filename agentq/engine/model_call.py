"""One call to the model: its hooks, its limits, its events and its bill."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pydantic_core import to_json

from agentq.context.base import ReadContext
from agentq.core import budget
from agentq.core.codec import digest
from agentq.core.signals import Park, back_off
from agentq.engine import spans
from agentq.engine.attempt import Attempt
from agentq.errors import ModelError
from agentq.graph.blueprint import Blueprint
from agentq.llm import prices
from agentq.llm.conversation import well_formed
from agentq.llm.messages import Document, Image, Message, Part, Reply, ToolCall, ToolResult, Usage
from agentq.llm.model import PAUSED, ModelRequest, check_stop_reason
from agentq.store import runs
from agentq.store.records import Bill, NewEvent

# Rates are kept a little under the limit, so that no sixty seconds hold more than it, a burst included.
_MINUTE = 62_000
_BYTES_PER_TOKEN = 3
_MEDIA_TOKENS = 5000


@dataclass(frozen=True)
class _Stream:
    text: Callable[[str], None]
    on_abandon: Callable[[Callable[[], object]], None]


def call(attempt: Attempt, agent: Blueprint, ctx: ReadContext, request: ModelRequest, stream: bool, slot: int) -> Reply:
    attempt.with_next_entry.clear()
    if (shaped := agent.hooks.apply("before_model", ctx, request)) is not request:
        request = replace(shaped, messages=well_formed(shaped.messages))
    try:
        reply = agent.hooks.apply("after_model", ctx, _complete(attempt, agent, request, stream), _as_reply)
    except ModelError as error:
        retry_later(attempt, error, request.model)
        if (supplied := agent.hooks.rescue("on_model_error", ctx, error)) is None:
            raise
        reply = _as_reply(None, supplied)
    return _tidied(reply, seed=digest(attempt.claim.run.id, attempt.claim.step.id, slot, size=8))


def retry_later(attempt: Attempt, error: ModelError, model: str) -> None:
    """Parks the step if the error is transient and it has tries left."""
    setbacks = attempt.claim.step.setbacks
    if not error.transient:
        return
    if setbacks < attempt.store.settings.model_retries:
        delay = back_off(setbacks) if error.retry_after is None else error.retry_after
        raise Park("retry", delay, error.message, "setbacks", pause_model=model if error.retry_after else None)
    error.code = "model_unavailable"


def _as_reply(old: Reply | None, new: Reply | str) -> Reply:
    return Reply(message=Message.assistant(new), usage=old.usage if old else Usage()) if isinstance(new, str) else new


def _complete(attempt: Attempt, agent: Blueprint, request: ModelRequest, stream: bool) -> Reply:
    estimate = _admit(attempt, request)
    attempt.emit("model_started", model=request.model, worker=attempt.runtime.worker)
    began = time.monotonic()
    with spans.model_span(request) as describe_reply:
        with attempt.model_deadline(attempt.store.settings.model_timeout_seconds):
            listener = _Stream(attempt.text if stream else lambda delta: None, attempt.on_abandon)
            reply = agent.model.complete(request, listener)
        describe_reply(reply)
    _bill(attempt, request.model, reply.usage, estimate)
    check_stop_reason(reply, request)
    seconds = round(time.monotonic() - began, 3)
    usage = reply.usage.model_dump(exclude_defaults=True)
    data = {"model": request.model, "stop_reason": reply.stop_reason, "usage": usage, "seconds": seconds}
    attempt.with_next_entry.append(NewEvent("model_finished", data))
    return reply


def _admit(attempt: Attempt, request: ModelRequest) -> int:
    """Reserves the call, or parks the step until it can be. Gives the input tokens that it reckoned with."""
    settings, budgets = attempt.store.settings, attempt.claim.run.budgets
    rate = settings.rate_limits.get(request.model)
    if not budgets and not rate and attempt.heard_of_no_pause(request.model):
        return 0
    estimate = _estimate(request) if budgets or (rate and rate.tokens_per_minute) else 0
    costs, wants = {}, {}
    if rate and rate.requests_per_minute:
        costs["requests"] = _MINUTE / rate.requests_per_minute
    if rate and rate.tokens_per_minute:
        costs["tokens"] = _MINUTE / rate.tokens_per_minute * estimate
    if budgets:
        most = Usage(input_tokens=estimate, cache_write_tokens=estimate, output_tokens=request.max_tokens)
        wants = _measures(most, prices.cost(request.model, most, settings.prices))
        capped = (runs.budget_figures(attempt.store, id) for id in budgets)
        if "microdollars" not in wants and any("cap:microdollars" in figures for figures in capped):
            raise ModelError(budget.unpriced(request.model), "unknown_price")
    admission = attempt.commit(lambda progress: attempt.committer.admit(progress, request.model, wants, costs))
    if admission.wait:
        raise admission.wait
    return estimate


def _estimate(request: ModelRequest) -> int:
    """More tokens than ordinary text of this length has."""
    size = len(to_json([request.system, request.tools, request.output_schema]))
    media = 0
    for part in (part for message in request.messages for part in message.parts):
        if isinstance(part, Image | Document):
            media += 1
        else:
            media += len(part.media) if isinstance(part, ToolResult) else 0
            size += len(to_json(part, exclude={"media"}))
    return size // _BYTES_PER_TOKEN + media * _MEDIA_TOKENS


def _measures(usage: Usage, usd: float | None) -> dict[str, int]:
    tokens = {"tokens": usage.input_tokens + usage.output_tokens}
    return tokens if usd is None else tokens | {"microdollars": math.ceil(usd * budget.MICRO)}


def _bill(attempt: Attempt, model: str, usage: Usage, estimate: int) -> None:
    settings = attempt.store.settings
    usd = prices.cost(model, usage, settings.prices)
    figures = usage.model_dump() | {"model_calls": 1} | ({"unpriced_calls": 1} if usd is None else {"usd": usd})
    bill = Bill(model=model, usage=figures, spent=_measures(usage, usd))
    if (rate := settings.rate_limits.get(model)) and rate.tokens_per_minute:
        bill.rate_correction = _MINUTE / rate.tokens_per_minute * (bill.spent["tokens"] - estimate)
    with attempt.progress() as progress:
        progress.bills.append(bill)
    attempt.tokens += bill.spent["tokens"]


def _tidied(reply: Reply, seed: str) -> Reply:
    """Keeps calls only where the model stopped for them, each with an id of its own."""
    parts: list[Part] = []
    ids = {""}
    for part in reply.message.parts:
        if isinstance(part, ToolCall):
            if reply.stop_reason != "tool_use":
                continue
            if part.id in ids:
                part = part.model_copy(update={"id": f"call_{seed}_{len(parts)}"})
            ids.add(part.id)
        parts.append(part)
    message = reply.message.model_copy(update={"parts": parts, "paused": reply.stop_reason in PAUSED})
    return reply.model_copy(update={"message": message})
