"""Brings the outcome of a project's task back to the agent that called it. The task's workers import this module.

celery -A proj worker --include agentq.celery.replies
"""

# mypy: disable-error-code="untyped-decorator"

import logging
import os
from functools import lru_cache, partial
from typing import Any

from celery import Celery, Task, shared_task, signals
from celery.canvas import Signature
from kombu.exceptions import EncodeError

from agentq.celery.broker import Broker
from agentq.core.codec import Json, readable
from agentq.core.signals import back_off
from agentq.errors import Conflict, InvalidInput, NotFound, Unavailable, describe
from agentq.settings import Settings
from agentq.store import callbacks
from agentq.store.store import NewerFormat, Store
from agentq.tools.context import ReturnAddress
from agentq.tools.results import UNREADABLE

log = logging.getLogger("agentq")

_REPLY, _FAILED = "agentq.reply", "agentq.reply_error"
# Logs and Flower show these in place of the arguments. The token is in a header, which neither shows.
_DISCREET = {"argsrepr": "(...)", "kwargsrepr": "{...}"}
_HEADER = "agentq_return_address"


def links(app: Celery, address: ReturnAddress, **options: str) -> dict[str, Signature]:
    """The `link` and `link_error` of a task that is called as a tool."""
    header = {"token": address.token, "namespace": address.namespace, "redis_url": address.private_url}
    success = app.signature(_REPLY, options={**options, **_DISCREET, "headers": {_HEADER: header}})
    failure = app.signature(_FAILED, kwargs={"reply": dict(success)}, options={**options, **_DISCREET})
    return {"link": success, "link_error": failure}


@shared_task(name=_REPLY, bind=True, acks_late=True, reject_on_worker_lost=True, ignore_result=True, max_retries=None)
def reply(task: Task, result: Any = None, error: str | None = None) -> None:
    """Completes the call. It is retried for as long as agentq's Redis is away."""
    address = task.request.get(_HEADER)
    store = _store(address["namespace"], address["redis_url"], os.getpid())
    try:
        try:
            callbacks.complete(store, address["token"], readable(result), error and store.settings.redact(error))
        except InvalidInput as refusal:
            callbacks.complete(store, address["token"], None, f"{UNREADABLE} {describe(refusal)}")
    except (Unavailable, NewerFormat) as away:
        if address["redis_url"]:
            log.warning("The local run that called the task %s has gone.", task.request.parent_id)
            return
        raise task.retry(exc=away, countdown=back_off(task.request.retries, longest=30), **_DISCREET) from None
    except Conflict as late:
        log.info("The outcome of the task %s came too late. %s", task.request.parent_id, late)
    except NotFound:
        log.warning(
            "No run waits for the task %s. It has expired, or this worker's AGENTQ_REDIS_URL is not the agents'.",
            task.request.parent_id,
        )


@shared_task(name=_FAILED, ignore_result=True)
def reply_error(request: Any, error: object = None, traceback: object = None, *, reply: dict[str, Json]) -> None:
    """Celery calls it in the worker whose task failed. One that lacks it sends it on, with only the task's id."""
    if isinstance(error, EncodeError):
        text = f"{UNREADABLE} {describe(error)}"
    elif not isinstance(error, BaseException):
        text = "The task failed. Its worker's log says why."
    elif type(error).__name__ in ("WorkerLostError", "TimeLimitExceeded"):
        text = f"{describe(error)} It was cut off, so whether it took effect is unknown."
    else:
        text = describe(error)
    _send(reply_error.app, reply, text, getattr(request, "id", request))


@signals.task_revoked.connect
def _on_revoked(sender: Task, request: Any, terminated: bool, expired: bool, **unused: object) -> None:
    """Celery calls no errback for a task that is revoked."""
    if terminated:
        text = "The task was terminated as it ran, so whether it took effect is unknown."
    else:
        text = f"The task {'expired' if expired else 'was revoked'} while it waited for a worker."
    for errback in request.errbacks or ():
        if errback.get("task") == _FAILED:
            _send(sender.app, errback["kwargs"]["reply"], text, request.id)


def _send(app: Celery, reply: dict[str, Json], error: str, task_id: str) -> None:
    app.signature(reply).apply_async(kwargs={"error": error}, parent_id=task_id)


@lru_cache(maxsize=16)
def _store(namespace: str, private_url: str | None, pid: int) -> Store:
    """One for each process, since a forked child cannot use its parent's connections."""
    settings = Settings(namespace=namespace, redis_url=private_url, redis_replicas=0 if private_url else None)
    return Store(settings, partial(Broker(settings).send_wakeups, namespace))
