"""The Celery tasks. There are only these two and `agentq.run`, since a worker drops a name that it does not know."""

import logging
from collections.abc import Callable

from celery import Celery, Task

from agentq.celery.patches import children, project
from agentq.celery.patches.requests import LeasedRequest
from agentq.core import logs, tidying
from agentq.core.processes import marks
from agentq.core.signals import Abandoned
from agentq.engine import dispatcher, steps
from agentq.engine.runtime import Runtime
from agentq.engine.summary import Summary
from agentq.store.store import NewerFormat

log = logging.getLogger("agentq")

OPTIONS = {"bind": True, "shared": False, "lazy": False, "acks_late": True}


class StepFailed(Exception):
    """Shows a step as failed in Flower. The reason is in the run's record."""


def register(app: Celery) -> None:
    wakeup = OPTIONS | {"ignore_result": True, "throws": (StepFailed,), "trail": False}
    app.task(name="agentq.dispatch", **wakeup)(dispatch)
    app.task(name="agentq.step", Request=LeasedRequest, **wakeup)(step)


def dispatch(task: Task, run: str, step: str) -> str:
    return _reported(task, run, step, lambda runtime: dispatcher.dispatch(runtime, run, step))


def step(task: Task, run: str, step: str) -> str:
    request = task.request
    token, in_chord, limit = request.agentq_token, bool(request.chord), task.app.time_limit
    return _reported(task, run, step, lambda runtime: steps.perform(runtime, run, step, token, in_chord, limit))


def _reported(task: Task, run: str, step: str, perform: Callable[[Runtime], Summary]) -> str:
    runtime = task.app.runtimes.get(getattr(task.request, "agentq_namespace", None))
    if runtime is None:
        return "not this worker's namespace"
    if children.is_fresh_pool_child():
        children.mend_pool_child()
        marks.mark_pool_child()
    project.adopt()
    with logs.log_context(run, step), tidying.tidier.around():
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
