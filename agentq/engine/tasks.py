"""The Celery tasks. There are only three names, since a worker drops a name that it does not know."""

from __future__ import annotations

import logging
import os
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from celery import Task
from celery.worker.request import Request

from agentq import logs, telemetry
from agentq.engine import celery_door, dispatcher, node_step, notices, threads, tool_step
from agentq.engine.attempt import Attempt
from agentq.engine.failures import Summary
from agentq.engine.runtime import Runtime
from agentq.signals import Abandoned, Park, Suspend
from agentq.store import steps
from agentq.store.store import NewerFormat

if TYPE_CHECKING:
    from agentq.engine.host import Host

log = logging.getLogger("agentq")

_HANDLERS = {"node": node_step.run, "tool": tool_step.run, "notice": notices.run}


class StepFailed(Exception):
    """Shows a step as failed in Flower. The reason is in the run's record."""


class LeasedRequest(Request):  # type: ignore[misc]
    """Draws the fencing token in the worker's main process, where the keeper renews it for any kind of pool."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.request_dict["agentq_token"] = uuid.uuid4().hex


def register(app: Host) -> None:
    options = {"bind": True, "shared": False, "lazy": False, "acks_late": True}
    wakeup = options | {"ignore_result": True, "throws": (StepFailed,), "trail": False}
    app.task(name="agentq.dispatch", **wakeup)(dispatch)
    app.task(name="agentq.step", Request=LeasedRequest, **wakeup)(step)
    app.task(name="agentq.run", typing=False, Request=celery_door.DiscreetRequest, **options)(celery_door.accept)
    app.conf.task_routes = [partial(celery_door.route, app)]


def dispatch(task: Task, run: str, step: str) -> str:
    return _reported(task, run, step, lambda runtime: dispatcher.dispatch(runtime, run, step))


def step(task: Task, run: str, step: str) -> str:
    def perform(runtime: Runtime) -> Summary:
        token = task.request.agentq_token
        claim = steps.claim(runtime.store, run, step, token, runtime.worker, runtime.versions)
        if claim is None:
            return dispatcher.STALE
        attempt = runtime.attempts[token] = Attempt(runtime, claim, token)
        try:
            with telemetry.step_span(claim) as conclude:
                summary = _attempt(attempt, in_chord=bool(task.request.chord))
                conclude(summary.text, summary.failed)
                return summary
        finally:
            del runtime.attempts[token]
            if runtime.in_child_process and attempt.abandoned:
                _end_process_if_still_running()

    return _reported(task, run, step, perform)


def _attempt(attempt: Attempt, in_chord: bool) -> Summary:
    hold = attempt.hold
    try:
        return _HANDLERS[attempt.claim.step.kind](attempt, in_chord)
    except Suspend as suspend:
        children, in_sequence = suspend.children, suspend.in_sequence
        attempt.commit(lambda progress: hold.suspend(progress, children, in_sequence))
        return Summary(f"suspended for {len(children)} {children[0].step.kind} step(s)")
    except Park as signal:
        park, reason = signal, attempt.store.settings.redact(signal.reason)
        attempt.commit(
            lambda progress: hold.park(
                progress, park.delay, reason, park.tally, park.wants, park.pause_model, resumed=attempt.announced
            )
        )
        return Summary(f"tried again in {park.delay:.1f} s" if park.tally else "waiting", failed=bool(park.tally))


def _reported(task: Task, run: str, step: str, perform: Callable[[Runtime], Summary]) -> str:
    runtime = task.app.runtimes.get(getattr(task.request, "agentq_namespace", None))
    if runtime is None:
        return "not this worker's namespace"
    with logs.log_context(run, step):
        try:
            summary = perform(runtime)
        except Abandoned:
            return "dropped: cancelled, or taken over"
        except NewerFormat as error:
            log.warning("%s", error)
            return "left for a newer worker"
    if summary.failed:
        raise StepFailed(summary.text)
    return summary.text


def _end_process_if_still_running() -> None:
    """This is what makes a time limit hard on prefork. The pool starts another process."""
    give_up = time.monotonic() + 1
    while threads.left_behind:
        if time.monotonic() > give_up:
            log.warning("Code that was cancelled or timed out is still running, so its process ends.")
            telemetry.flush()
            os._exit(1)
        time.sleep(0.02)
