"""The task that calls a run's `on_end` hooks. Nothing that they do changes how the run ended."""

import logging
from collections.abc import Callable
from functools import partial

from pydantic import ValidationError

from agentq.context.scope import Cursor, Outcome, Scope
from agentq.core.signals import RECHECK_SECONDS, Misfit, Park
from agentq.engine import contexts, failures, unsealing
from agentq.engine.attempt import Attempt
from agentq.engine.summary import Summary
from agentq.errors import describe
from agentq.graph.blueprint import Blueprint
from agentq.store import runs
from agentq.store.schema import Status, field
from agentq.store.store import Evicted

log = logging.getLogger("agentq")


def run(attempt: Attempt) -> Summary:
    """Makes one try at the hooks that have not returned yet. If any fails, the step is parked for another."""
    claim, status = attempt.claim, Status(attempt.claim.input["about"]["status"])
    owed = [(slot, hook) for slot, hook in enumerate(_hooks(attempt, status)) if slot not in claim.journal]
    # Each try begins with another, so that one which hangs does not keep the rest from running.
    first = claim.step.failures % max(len(owed), 1)
    retries: list[Park] = []
    failed = False

    def report(error: Exception) -> bool:
        """Tells whether it is tried again. The step's own events tell of the tries in between."""
        nonlocal failed
        failed, again = True, False
        try:
            failures.retry_if_allowed(attempt, error, attempt.runtime.end_hook_retries)
        except Park as retry:
            again = True
            retries.append(retry)
        then = "is tried again" if again else "is given up"
        message = attempt.store.settings.redact(f"An on_end hook failed, and {then}: {describe(error)}")
        log.error("%s", message, exc_info=error)
        if not (again and claim.step.failures):
            attempt.emit("problem_reported", message=message)
        return again

    def call_each() -> None:
        for slot, hook in owed[first:] + owed[:first]:
            try:
                hook()
            except (Exception, SystemExit) as error:
                attempt.check_wanted()
                if report(error if isinstance(error, Exception) else RuntimeError(f"it raised {error!r}")):
                    continue
            with attempt.progress() as progress:
                progress.entries.append((slot, "on_end", {}))
            attempt.commit(attempt.committer.record)

    try:
        failures.check_fit_to_run(attempt)
        attempt.supervise(call_each)
    except Exception as error:
        report(error)
    if retries:
        raise retries[0]
    attempt.commit(lambda progress: attempt.committer.finish(progress, None))
    return Summary(f"on_end: {status}", failed)


def _hooks(attempt: Attempt, status: Status) -> list[Callable[[], object]]:
    run, agents, scope = attempt.claim.run, _agents(attempt), _last_scope(attempt)
    hooks: list[Callable[[], object]] = []
    for agent in agents:
        ctx = contexts.read_only(agent, run.model_copy(update={"agent": agent.name}), "", scope, attempt.store)
        hooks += [partial(hook, ctx, status) for hook in agent.hooks.at["on_end"]]
    return hooks


def _agents(attempt: Attempt) -> list[Blueprint]:
    """Each that has had the run, since each may have something to tidy."""
    run = attempt.claim.run
    try:
        unsealing.check_opened(attempt.runtime, attempt.claim)
        return [attempt.runtime.agent(name) for name in dict.fromkeys([*run.handed_by, run.agent])]
    except Misfit as misfit:  # A notice leads no group, so it keeps a timer of its own and joins no line.
        raise Park("misfit", 2 * RECHECK_SECONDS, misfit.reason) from None


def _last_scope(attempt: Attempt) -> Scope:
    """The main line's, as its last finished node left it."""
    run, scope = attempt.claim.run, Scope()
    try:
        match runs.document(attempt.store, run, field("last_state", attempt.claim.step.id)):
            case [_, ["node", outcome]]:
                scope = Outcome.model_validate(outcome).scope
            case [cursor, _] if cursor:
                scope = Cursor.model_validate(cursor).scope
    except (Evicted, ValidationError) as error:  # That may be why the run ended, and there is still tidying to do.
        log.warning("The on_end hooks get an empty storage: %s", describe(error))
    return scope.model_copy(update={"head": run.head})
