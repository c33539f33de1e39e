"""A notice's task: tells a webhook, the tracer or Celery's result backend that a run has ended or waits."""

import logging

from agentq.core.signals import Park, back_off
from agentq.engine import spans, webhooks
from agentq.engine.attempt import Attempt
from agentq.engine.failures import CRASH_LIMIT, Summary
from agentq.errors import describe
from agentq.store import runs

log = logging.getLogger("agentq")

# With this back-off, about a day.
_TRIES = 36


def run(attempt: Attempt, in_chord: bool) -> Summary:
    claim, store = attempt.claim, attempt.store
    target, about = claim.input["target"], claim.input["about"]
    summary = Summary(f"{target['kind']}: {about['status']}")
    try:
        if claim.step.lost >= CRASH_LIMIT:
            raise webhooks.Refused("its worker keeps dying")
        if target["kind"] == "webhook":
            webhooks.deliver(store.settings, claim.run, claim.step.id, target["url"], about)
        elif target["kind"] == "trace":
            spans.send_run_span(claim.run)
        elif claim.run.status == about["status"]:  # Otherwise it was retried, and will end again.
            attempt.runtime.outbound.deliver_result(claim.run, runs.document(store, claim.run, "output"), target)
    except Exception as error:
        if claim.step.failures < _TRIES and not isinstance(error, webhooks.Refused):
            raise Park("retry", back_off(claim.step.failures, 1, 3600), describe(error), "failures") from None
        message = store.settings.redact(f"The {target['kind']} notice was given up: {describe(error)}")
        log.error("%s", message)
        attempt.emit("problem_reported", message=message)
        summary = Summary("given up", failed=True)
    attempt.commit(lambda progress: attempt.committer.finish(progress, None))
    return summary
