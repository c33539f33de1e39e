"""What a model call reserves before it starts, and what it is charged, whether or not it gives a reply."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from agentq.core import budget
from agentq.engine import pricing
from agentq.engine.attempt import Attempt
from agentq.errors import ModelError
from agentq.llm.endpoints import Endpoint
from agentq.llm.messages import Reply, Usage
from agentq.llm.model import ModelRequest
from agentq.llm.prices import Book, Itemized
from agentq.llm.tokens import GENEROUS, TYPICAL
from agentq.settings import RateLimit
from agentq.store import runs
from agentq.store.records import ReplyBill
from agentq.store.schema import Bill

# Rates are kept a little under the limit, so that no sixty seconds hold more than it, a burst included.
_MINUTE = 62_000
_SAVE_SECONDS = 1
# A call reserves of an output rate what this process's last replies from that model had.
_usual_output: dict[str, float] = {}
_FIRST_OUTPUT_GUESS = 500


@dataclass(frozen=True)
class Reserved:
    """What a call was admitted with."""

    amounts: dict[str, float] = field(default_factory=dict)
    """What it was reckoned to use, in each measure that its rate limit counts."""
    was_down: bool = False
    """Its endpoint has failed, and has not answered since."""


def admit(attempt: Attempt, endpoint: Endpoint, request: ModelRequest, heeds_health: bool | None = None) -> Reserved:
    """Reserves the call, or parks the step until it can be. `heeds_health` is None if it has no other endpoint."""
    if endpoint is attempt.admitted_to:
        return Reserved()
    settings, budgets = attempt.store.settings, attempt.claim.run.budgets
    rate = settings.rate_limits.get(request.model)
    if is_batched := endpoint.is_batched:  # No rate counts it, and its answer is too slow to try an endpoint's health.
        rate, heeds_health = None, None
    if not budgets and not rate and attempt.heard_of_no_pause(endpoint.key):
        return Reserved()
    counts_input = budgets or (rate and (rate.tokens_per_minute or rate.input_tokens_per_minute))
    estimate = GENEROUS.of_request(request) if counts_input else 0
    output = min(_usual_output.get(endpoint.name, _FIRST_OUTPUT_GUESS), request.max_tokens)
    amounts = _rated(estimate, output) | {"tokens": estimate}
    costs, wants = _rate_costs(rate, amounts) if rate else {}, {}
    if budgets:
        most = Itemized(
            input_tokens=estimate, cache_write_tokens=estimate, output_tokens=request.max_tokens, batched=is_batched
        )
        book = attempt.runtime.prices.at(attempt.claim.prices)
        wants = _measures(most, book.cost(endpoint.name, most, pricing.seller(endpoint)))
        gaps = book.gaps(pricing.of_endpoint(endpoint))
        capped = (runs.budget_figures(attempt.store, id) for id in budgets)
        if gaps and any("cap:microdollars" in figures for figures in capped):
            note_unpriced(attempt, endpoint)
            raise ModelError(gaps[0].refusal, "unknown_price")
    admit = attempt.committer.admit
    admission = attempt.commit(lambda progress: admit(progress, endpoint.key, wants, costs, heeds_health))
    if admission.wait:
        raise admission.wait
    return Reserved({measure: amounts[measure] for measure in costs}, admission.was_down)


class Meter:
    """The `ReplyStream` of one call. It passes the text on, and keeps count of what the call has used.

    That count is saved with the step as an open bill, which is charged if a cancel, a time-out or the worker's death
    leaves nobody to close it.
    """

    def __init__(
        self, attempt: Attempt, endpoint: Endpoint, request: ModelRequest, reserved: Reserved, streams: bool
    ) -> None:
        self._attempt = attempt
        self._endpoint = endpoint
        self._request = request
        self._reserved = reserved
        self._streams = streams
        self._prices = attempt.runtime.prices.at(attempt.claim.prices)
        self._reported: Usage | None = None
        self._written = 0
        self._has_reasoned = False
        self._save_at = 0.0

    def text(self, delta: str) -> None:
        first = not self._written
        self._written += len(delta)
        self._keep_open()
        if self._streams:
            self._attempt.text(delta, first)

    def reasoning(self, delta: str) -> None:
        self._keep_open()
        if self._streams and delta:
            self._attempt.text(delta, not self._has_reasoned, "reasoning_delta")
            self._has_reasoned = True

    def used(self, usage: Usage) -> None:
        self._reported = usage
        self._keep_open()

    def on_abandon(self, close: Callable[[], object]) -> None:
        self._attempt.on_abandon(close)

    def charge(self, reply: Reply) -> None:
        """For a call that gave a reply, whatever then becomes of it."""
        usage = reply.usage
        self._close(bill := ReplyBill(**dict(self._bill(usage, model_calls=1)), reply=reply))
        if "usd" not in bill.usage:
            note_unpriced(self._attempt, self._endpoint)
        if "output_tokens" in self._reserved.amounts:
            name = self._endpoint.name
            _usual_output[name] = (3 * _usual_output.get(name, usage.output_tokens) + usage.output_tokens) / 4

    def charge_cut_off(self) -> None:
        """For a call that failed. One that the provider never began to answer is free."""
        if self._reported or self._written:
            self._close(self._bill_so_far())

    def _keep_open(self) -> None:
        self._attempt.check_wanted()
        if (now := time.monotonic()) >= self._save_at:
            self._save_at = now + _SAVE_SECONDS
            self._attempt.save_open_bill(self._bill_so_far)

    def _close(self, bill: Bill) -> None:
        with self._attempt.progress() as progress:
            progress.bills.append(bill)
            progress.open_bill, progress.urgent = None, True
        self._attempt.tokens += bill.spent["tokens"]

    def _bill_so_far(self) -> Bill:
        """The provider's counts as far as it gave any, and estimates for the rest."""
        usage = self._reported if self._reported and self._reported.input_tokens else self._estimated_input
        reported = self._reported.output_tokens if self._reported else 0
        output = max(reported, math.ceil(self._written / TYPICAL.bytes_per_token))
        return self._bill(usage.model_copy(update={"output_tokens": output}), model_calls=0)

    @cached_property
    def _estimated_input(self) -> Usage:
        return Usage(input_tokens=TYPICAL.of_request(self._request))

    def _bill(self, usage: Usage, model_calls: int) -> Bill:
        model, settings = self._request.model, self._attempt.store.settings
        bill = bill_of(self._prices, model, pricing.seller(self._endpoint), usage, model_calls)
        if self._endpoint.key != model:
            bill.endpoint = self._endpoint.key
        if rate := settings.rate_limits.get(model):
            used = _rated(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
            beyond = {measure: used[measure] - amount for measure, amount in self._reserved.amounts.items()}
            corrections = _rate_costs(rate, {measure: amount for measure, amount in beyond.items() if amount})
            bill.rate_correction = corrections.pop("tokens", None)
            bill.rate_corrections = corrections
        return bill


def note_unpriced(attempt: Attempt, endpoint: Endpoint) -> None:
    listed = attempt.runtime.listing(attempt.claim.run.agent).price_needs or ()
    attempt.runtime.prices.note_lacking(need for need in pricing.of_endpoint(endpoint) if need not in listed)


def bill_of(prices: Book, model: str, seller: str | None, usage: Usage, model_calls: int = 1) -> Bill:
    usd = prices.cost(model, usage, seller)
    figures = {"model_calls": model_calls} | ({"unpriced_calls": 1} if usd is None else {"usd": usd})
    return Bill(model=model, usage=usage.model_dump() | figures, spent=_measures(usage, usd))


def _rated(input: float, output: float, cache_reads: float = 0) -> dict[str, float]:
    """A call in each measure of a rate limit. Accounts do not count cache reads as input."""
    return {"requests": 1, "tokens": input + output, "input_tokens": input - cache_reads, "output_tokens": output}


def _rate_costs(rate: RateLimit, amounts: dict[str, float]) -> dict[str, float]:
    """The milliseconds that the rate needs to make up for each amount, if it limits that measure."""
    limits = {measure: getattr(rate, f"{measure}_per_minute") for measure in amounts}
    return {measure: _MINUTE / limit * amounts[measure] for measure, limit in limits.items() if limit}


def _measures(usage: Usage, usd: float | None) -> dict[str, int]:
    tokens = {"tokens": usage.input_tokens + usage.output_tokens}
    return tokens if usd is None else tokens | {"microdollars": math.ceil(usd * budget.MICRO)}
