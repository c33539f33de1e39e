"""A notice's task: tells a webhook, the tracer or Celery's result backend that a run has ended or waits."""

import logging

from agentq.core.signals import Park, back_off
from agentq.engine import spans
from agentq.engine.attempt import Attempt
from agentq.engine.failures import CRASH_LIMIT
from agentq.engine.notices import webhooks
from agentq.engine.summary import Summary
from agentq.errors import describe
from agentq.store import runs

log = logging.getLogger("agentq")

# With this back-off, about a day.
_TRIES = 36


def run(attempt: Attempt) -> Summary:
    """Makes one try. A failure parks the notice, until it has had all of its tries."""
    claim = attempt.claim
    kind = claim.input["target"]["kind"]
    summary, outcome = Summary(f"{kind}: {claim.input['about']['status']}"), "delivered"
    try:
        _tell(attempt)
    except Exception as error:
        cause = attempt.store.settings.redact(describe(error))
        if claim.step.failures < _TRIES and not isinstance(error, webhooks.Refused | webhooks.Gone):
            asked = error.retry_after if isinstance(error, webhooks.Undelivered) else None
            delay = max(back_off(claim.step.failures, 1, 3600), asked or 0)
            log.warning("The %s notice failed, and is tried again in %.0f s: %s", kind, delay, cause)
            _count(attempt, "failed")
            raise Park("retry", delay, cause, "failures") from None
        message = f"The {kind} notice was given up: {cause}"
        log.error("%s", message)
        attempt.emit("problem_reported", message=message)
        summary, outcome = Summary("given up", failed=True), "gone" if isinstance(error, webhooks.Gone) else "given_up"
    _count(attempt, outcome)
    # The result "gone" stops the run's later notices to this target.
    attempt.commit(lambda progress: attempt.committer.finish(progress, outcome))
    return summary


def _tell(attempt: Attempt) -> None:
    claim, store = attempt.claim, attempt.store
    target, about = claim.input["target"], claim.input["about"]
    if claim.step.lost >= CRASH_LIMIT:
        raise webhooks.Refused("its worker keeps dying")
    if target["kind"] == "webhook":
        webhooks.deliver(store.settings, claim.run, claim.step.id, target.get("to") or target["url"], about)
    elif target["kind"] == "trace":
        spans.send_run_span(claim.run)
    elif claim.run.status == about["status"]:  # Otherwise it was retried, and will end again.
        attempt.runtime.outbound.deliver_result(claim.run, runs.document(store, claim.run, "output"), target)


def _count(attempt: Attempt, outcome: str) -> None:
    if attempt.claim.input["target"]["kind"] == "webhook":
        with attempt.progress() as progress:
            progress.counts[f"webhooks:{outcome}"] = 1
