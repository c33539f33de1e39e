"""What every kind of step does about a failure."""

import logging
from dataclasses import dataclass

from agentq.core.signals import Park, back_off
from agentq.engine.attempt import Attempt, timed_out
from agentq.errors import RunFailed, describe
from agentq.settings import Settings
from agentq.store.records import Failure

log = logging.getLogger("agentq")

# Two lost leases make a step a suspect. Only the losses after those count against it.
CRASH_LIMIT = 2 + 3


@dataclass(frozen=True)
class Summary:
    """A task's result in Flower. It holds no prompt and no tool argument."""

    text: str
    failed: bool = False


def check_fit_to_run(attempt: Attempt) -> None:
    step = attempt.claim.step
    if step.overdue:
        raise timed_out((step.timeout or 0) / 1000)
    if step.lost >= CRASH_LIMIT:
        raise RunFailed(
            f"Its worker died {step.lost} times while running it, so it is not tried again.", "step_crashed"
        )


def retry_if_allowed(attempt: Attempt, error: Exception, retries: int) -> None:
    """Exceptions and time-outs are retried. What has been judged already, such as a refusal, is not."""
    failures = attempt.claim.step.failures
    if failures < retries and (not isinstance(error, RunFailed) or error.code == "step_timeout"):
        raise Park("retry", back_off(failures), describe(error), "failures")


def failure(settings: Settings, error: Exception, where: str, node: str, code: str) -> Failure:
    """Logs the traceback, which the record never holds."""
    judged = isinstance(error, RunFailed)
    message = settings.redact(f"{where} failed: {describe(error)}")
    log.error("%s", message, exc_info=None if judged else error)
    return Failure(code=error.code if isinstance(error, RunFailed) else code, message=message, node=node or None)
