"""Takes a call to the first of several endpoints that answers, and tells the fleet which did not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from agentq.core.signals import Park, back_off
from agentq.engine.attempt import Attempt
from agentq.engine.model_calls import billing
from agentq.errors import ModelError
from agentq.llm.endpoints import Endpoint
from agentq.llm.model import ModelRequest, UnusableReply
from agentq.store import scripts
from agentq.store.records import millis

T = TypeVar("T")

_LONGEST_COOLDOWN = 60


@dataclass(frozen=True)
class Candidate:
    """An endpoint whose call is in flight, for whoever finds that it failed."""

    attempt: Attempt
    endpoint: Endpoint
    cooldown: float
    was_down: bool

    def mark_up(self) -> None:
        if self.was_down:
            scripts.mark_up(self.attempt.store, model=self.endpoint.key)

    def mark_down(self, seconds: float, pause: bool = False) -> None:
        scripts.mark_down(
            self.attempt.store, model=self.endpoint.key, length=millis(seconds), again=self.was_down, pause=pause
        )

    def mark_hung(self) -> None:
        """The step must find it still down when it is entered again, and a try costs a whole time-out."""
        self.mark_down(max(self.cooldown, _LONGEST_COOLDOWN))


@dataclass
class _Tried:
    failed: list[tuple[Endpoint, ModelError]] = field(default_factory=list)
    passed_over: list[Park] = field(default_factory=list)


def first_to_answer(
    attempt: Attempt,
    endpoints: Sequence[Endpoint],
    cooldown: float,
    prepare: Callable[[Endpoint], ModelRequest],
    complete: Callable[[Endpoint, ModelRequest, billing.Reserved], T],
) -> T:
    # That an endpoint is down is advice. If all are, they are tried regardless, as a lone model would be.
    for heeds_health in (True, False):
        tried = _Tried()
        for endpoint in endpoints:
            request = prepare(endpoint)
            try:
                reserved = billing.admit(attempt, endpoint, request, heeds_health)
            except Park as park:
                if park.code != "model_pause":
                    raise
                tried.passed_over.append(park)
                continue
            if tried.failed:
                _report(attempt, *tried.failed[-1], endpoint)
            candidate = Candidate(attempt, endpoint, cooldown, reserved.was_down)
            attempt.on_model_timeout = candidate.mark_hung
            try:
                answer = complete(endpoint, request, reserved)
            except ModelError as error:
                attempt.check_wanted()
                if not _moves_on(candidate, error):
                    raise
                tried.failed.append((endpoint, error))
                continue
            finally:
                attempt.on_model_timeout = None
            candidate.mark_up()
            return answer
        if tried.failed or any(park.model for park in tried.passed_over):
            break
    raise _setback(tried, cooldown)


def _moves_on(candidate: Candidate, error: ModelError) -> bool:
    is_outage = error.transient or error.code == "model_spend_limit"
    if not is_outage or isinstance(error, UnusableReply):
        candidate.mark_up()
    elif error.retry_after is None:
        candidate.mark_down(candidate.cooldown)
    else:
        candidate.mark_down(error.retry_after, pause=True)
    return is_outage


def _report(attempt: Attempt, failed: Endpoint, error: ModelError, successor: Endpoint) -> None:
    message = f"{failed.name} failed, so the call goes to {successor.name}. {error.message}"
    attempt.emit("problem_reported", message=attempt.store.settings.redact(message))


def _setback(tried: _Tried, cooldown: float) -> Park | ModelError:
    """What a call comes to that no endpoint answered."""
    paused = [park for park in tried.passed_over if park.model]
    if paused and not tried.failed and len(paused) == len(tried.passed_over):
        return min(paused, key=lambda park: park.delay)
    if paused:  # That provider has said when it will answer, so the wait uses up none of the step's tries.
        delays = [park.delay for park in tried.passed_over]
        delays += [error.retry_after or back_off(0, first=max(cooldown, 1)) for _, error in tried.failed]
        return Park("model_pause", min(delays), "its models are backing off")
    errors = [error for _, error in tried.failed]
    message = " ".join(f"{endpoint.name}: {error.message}" for endpoint, error in tried.failed)
    is_final = not tried.passed_over and not any(error.transient for error in errors)
    combined = ModelError(message, errors[-1].code) if is_final else ModelError(message, transient=True)
    combined.request_id = errors[-1].request_id
    return combined
