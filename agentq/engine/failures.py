"""What every kind of step does about a failure."""

import logging
from collections.abc import Callable

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from agentq.core.limits import PastLimit
from agentq.core.signals import Park, back_off
from agentq.engine import tracebacks
from agentq.engine.attempt import Attempt, timed_out
from agentq.engine.summary import Summary
from agentq.errors import RunFailed, Unstorable, describe, encodable
from agentq.settings import Settings
from agentq.store.records import NewEvent, Progress
from agentq.store.schema import Failure
from agentq.store.store import Evicted

log = logging.getLogger("agentq")

# Two lost leases make a step a suspect. Only the losses after those count against it.
CRASH_LIMIT = 2 + 3
# For code that has no time-out. A dispatcher counts repeated messages too, so this is far above the other limit.
HOOK_CRASH_LIMIT = 12
HOOK_CRASHES = "A condition or a hook keeps hanging or killing its worker."
BAD_DATA = (
    Unstorable,
    PastLimit,
    ValidationError,
    PydanticSerializationError,
    UnicodeError,
    TypeError,
    LookupError,
    RecursionError,
)
"""What encoding and decoding raise, and an outage does not. Another attempt would meet the same error."""


def check_fit_to_run(attempt: Attempt) -> None:
    step = attempt.claim.step
    if step.overdue:
        raise timed_out((step.timeout or 0) / 1000)
    if step.lost >= CRASH_LIMIT:
        raise RunFailed(
            f"Its worker died {step.lost} times while running it, so it is not tried again.", "step_crashed"
        )


def give_up_on_hooks(attempt: Attempt) -> Summary:
    """Fails the run with no hook called. Those that follow a failed node or a tool call run past `CRASH_LIMIT`."""
    node, error = attempt.claim.step.node, RunFailed(HOOK_CRASHES, "step_crashed")
    told = failure(attempt.store.settings, error, f"A step at {node!r}", node, error.code)
    attempt.commit(lambda progress: attempt.committer.fail(progress, told))
    return Summary(told.code, failed=True)


def retry_if_allowed(attempt: Attempt, error: Exception, retries: int) -> None:
    """Exceptions and time-outs are retried. What has been judged already, such as a refusal, is not."""
    failures = attempt.claim.step.failures
    judged = isinstance(error, RunFailed) and error.code != "step_timeout"
    final = judged or isinstance(error, Unstorable | PastLimit | Evicted)
    if failures < retries and not final:
        raise Park("retry", back_off(failures), describe(error), "failures")


def failure(settings: Settings, error: Exception, where: str, node: str, code: str) -> Failure:
    """Logs the traceback too, unless the error says all that there is to say."""
    judged = isinstance(error, RunFailed | PastLimit)
    message = settings.redact(f"{where} failed: {describe(error)}")
    log.error("%s", message, exc_info=None if judged else error)
    code = error.code if isinstance(error, RunFailed) else "evicted" if isinstance(error, Evicted) else code
    code = "too_large" if isinstance(error, PastLimit) else code
    return Failure(
        code=encodable(str(code)), message=message, node=node or None, traceback=tracebacks.of(error, settings)
    )


def telling_bad_data(attempt: Attempt, work: Callable[[], Summary]) -> Summary:
    """Ends a step whose commit cannot be encoded, or whose stored input has the wrong shape.

    Left to itself, the step would lose its lease and be taken for the victim of a crash.
    """
    try:
        return work()
    except BAD_DATA as error:
        step = attempt.claim.step
        told = bad_data(attempt.store.settings, error, step.node)

        def end(progress: Progress) -> bool:
            bare = Progress(progress.number, bills=progress.bills)  # The rest may be what cannot be encoded.
            if step.kind != "notice":
                return attempt.committer.fail(bare, told)
            bare.events.append(NewEvent("problem_reported", {"message": f"A notice was given up. {told.message}"}))
            return attempt.committer.finish(bare, None)

        attempt.commit(end)
        return Summary(told.code, failed=True)


def bad_data(settings: Settings, error: Exception, node: str) -> Failure:
    at = f" at {node!r}" if node else ""
    if isinstance(error, Unstorable | PastLimit | PydanticSerializationError | UnicodeEncodeError):
        return failure(settings, error, f"Storing what a step did{at}", node, "invalid_output")
    return failure(settings, error, f"Handling a step's data{at}", node, "unreadable")
