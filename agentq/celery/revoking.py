"""`revoke()` and Flower's revoke cancel the run that a task belongs to.

Celery only marks the task, and a sweep would send its step again. The keeper does the cancelling, so that the thread
that takes messages never waits for it, and an outage loses none.
"""

import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from celery import signals
from celery.app.task import Context
from celery.worker.control import Panel

from agentq.celery.patches import worker_state
from agentq.celery.patches.backend import OWN_TASKS
from agentq.engine.runtime import Runtime
from agentq.store import controls
from agentq.store.store import NewerFormat

_PAGE = 100
_lock = threading.Lock()
_revoked: set[str] = set()
"""Ids that may be those of runs."""


@cache
def install() -> None:
    """Celery's table of remote commands is the process's, and an app cannot have its own."""
    stock = Panel.data["revoke"]
    revoke = partial(_revoke, stock)
    Panel.data["revoke"] = wraps(stock)(revoke)
    Panel.data["terminate"] = lambda state, signal, task_id, **unused: revoke(state, task_id, True, signal)
    signals.task_revoked.connect(_on_discarded)


def cancel_revoked(runtime: Runtime) -> bool:
    """Gives whether there are more."""
    if not _revoked:
        return False
    # An `agentq.run` that is under way has yet to store its run.
    unfinished = {request.id for request in worker_state.active_requests() if request.task.name == "agentq.run"}
    with _lock:
        ids = list(_revoked - unfinished)[:_PAGE]
    for id in ids:
        try:
            if id.isascii() and ":" not in id:
                controls.cancel_all(runtime.keeper_store, [id], "Its Celery task was revoked.")
        except NewerFormat:
            pass  # A newer worker has heard the same broadcast.
        with _lock:
            _revoked.discard(id)
    return len(ids) == _PAGE


def _revoke(
    stock: Callable[..., object], state: Any, task_id: Any, terminate: bool = False, signal: Any = None, **options: Any
) -> object:
    if not hasattr(state.app, "runtimes"):
        return stock(state, task_id, terminate, signal, **options)
    ids = {id for id in (task_id if isinstance(task_id, list | tuple) else [task_id]) if isinstance(id, str)}
    ours = {
        request.id: request
        for request in (*worker_state.active_requests(), *worker_state.unbegun_requests())
        if request.id in ids and request.task.name.startswith("agentq.")
    }
    # A cancel stops a step on any pool. Celery would raise on threads, and on prefork make it look like a crash.
    reply = stock(state, list(ours), False, None)
    if others := list(ids - ours.keys()):
        reply = stock(state, others, terminate, signal, **options)
    # Noted last, so that Celery has marked the task as revoked when the run's end is delivered to it.
    _note(*ids, *(_run_of(request.task.name, request.kwargs) for request in ours.values()))
    return reply


def _on_discarded(sender: Any, request: Context, **unused: object) -> None:
    """A step that was revoked while its message was in the broker."""
    _note(_run_of(sender.name, request.kwargs))


def _run_of(task: str, kwargs: object) -> object:
    return kwargs.get("run") if task in OWN_TASKS and isinstance(kwargs, dict) else None


def _note(*ids: object) -> None:
    with _lock:
        _revoked.update(id for id in ids if isinstance(id, str))
