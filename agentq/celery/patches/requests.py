"""Celery's record of a task, which a worker's main process makes from the message and copies to `task.request`."""

import uuid
from typing import Any

from celery.app.task import Context
from celery.worker.request import Request
from kombu import Message

from agentq.core.codec import Json

_LINKS = ("callbacks", "errbacks", "chain", "chord", "group", "group_index", "root_id", "ignore_result")


class LeasedRequest(Request):  # type: ignore[misc]
    """Draws the fencing token in the worker's main process, where the keeper renews it for any kind of pool.

    The task reads it as `task.request.agentq_token`.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.request_dict["agentq_token"] = self.token = uuid.uuid4().hex
        self.namespace = self.request_dict.get("agentq_namespace")


class DiscreetRequest(Request):  # type: ignore[misc]
    """Keeps the input out of Flower and the log, unless `flower_details` asks for it. Celery shows what was sent."""

    def __init__(self, message: Message, *, app: Any, headers: dict[str, Json], **options: Any) -> None:
        if not app.settings.flower_details or _has_secrets(options.get("body")):
            headers = headers | {"argsrepr": "()", "kwargsrepr": repr({"run": headers["id"]})}
        super().__init__(message, app=app, headers=headers, **options)


def _has_secrets(body: object) -> bool:
    """The job will be refused, but Celery shows it first."""
    return b'"secrets"' in body if isinstance(body, bytes) else "secrets" in str(body)


def links(request: Context) -> dict[str, Json]:
    """What Celery needs to store a task's result and go on with its canvas."""
    return {name: getattr(request, name) for name in _LINKS}


def leave_unfinished(request: Context) -> None:
    """The task returns with no result stored and no link sent. Raising `Ignore` would leave it STARTED in Flower."""
    request.ignore_result, request.callbacks, request.chain, request.chord = True, None, None, None
