"""The task that calls a run's `on_end` hooks. Nothing that they do changes how the run ended."""

import logging
from functools import partial

from pydantic import ValidationError

from agentq.context.scope import Cursor, Outcome, Scope
from agentq.core.signals import RECHECK_SECONDS, Misfit, Park
from agentq.engine import contexts, failures, unsealing
from agentq.engine.attempt import Attempt
from agentq.engine.failures import Summary
from agentq.errors import describe
from agentq.graph.blueprint import Blueprint
from agentq.store import runs
from agentq.store.schema import Status, field
from agentq.store.store import Evicted

log = logging.getLogger("agentq")


def run(attempt: Attempt) -> Summary:
    claim, agents = attempt.claim, _agents(attempt)
    status, failed = Status(claim.input["about"]["status"]), False
    scope, hooks = _last_scope(attempt), []
    for agent in agents:
        ctx = contexts.read_only(agent, claim.run.model_copy(update={"agent": agent.name}), "", scope, attempt.store)
        hooks += [partial(hook, ctx, status) for hook in agent.hooks.at["on_end"]]

    def report(error: BaseException) -> None:
        nonlocal failed
        failed, message = True, attempt.store.settings.redact(f"An on_end hook failed: {describe(error)}")
        log.error("%s", message, exc_info=error)
        attempt.emit("problem_reported", message=message)

    def call_each() -> None:
        for slot, hook in enumerate(hooks):
            if slot in claim.journal:  # It returned before an earlier attempt lost its worker.
                continue
            try:
                hook()
            except (Exception, SystemExit) as error:
                report(error)
            with attempt.progress() as progress:
                progress.entries.append((slot, "on_end", {}))
            attempt.commit(attempt.committer.record)

    try:
        failures.check_fit_to_run(attempt)
        attempt.supervise(call_each)
    except Exception as error:
        report(error)
    attempt.commit(lambda progress: attempt.committer.finish(progress, None))
    return Summary(f"on_end: {status}", failed)


def _agents(attempt: Attempt) -> list[Blueprint]:
    """Each that has had the run, since each may have something to tidy."""
    run = attempt.claim.run
    try:
        unsealing.check_keys(attempt.runtime, attempt.claim)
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
