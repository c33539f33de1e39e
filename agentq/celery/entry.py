"""`send_task("agentq.run", ...)`: the task's id is the run's, and the run's end is the task's result."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from celery import Celery, Task

from agentq.celery.patches import requests
from agentq.celery.tasks import OPTIONS
from agentq.core import telemetry
from agentq.core.codec import Json
from agentq.errors import Conflict, InvalidInput
from agentq.store.store import Store
from agentq.store.submitting import ThreadBusy

log = logging.getLogger("agentq")

Submit = Callable[[Store, str, Any, Mapping[str, Any], str, dict[str, Json]], str]
"""Takes an agent's name, an input, options, the run's id and whom to tell, as `client.submission.submit` does."""


def register(app: Celery, submit: Submit) -> None:
    def run(task: Task, *passed: Any, **fields: Any) -> str:
        try:
            return _accept(task, submit, passed, fields)
        except ThreadBusy as busy:
            log.info("The job %s was skipped. %s", task.request.id, busy)
            raise Conflict(str(busy)) from None  # The class that its caller knows.
        except Conflict as refusal:
            log.error("The job %s was refused. %s", task.request.id, refusal)
            raise

    # Celery logs what a task `throws` as expected, with no traceback.
    app.task(name="agentq.run", typing=False, throws=(Conflict,), Request=requests.DiscreetRequest, **OPTIONS)(run)
    app.conf.task_routes = [partial(_route, app)]


def _route(app: Celery, name: str, *unused: object, **options: object) -> dict[str, str] | None:
    """A caller's linked task that names no queue goes to Celery's usual one. On ours it would be dropped as unknown."""
    return None if name in app.tasks else {"queue": "celery"}


def _accept(task: Task, submit: Submit, passed: tuple[Any, ...], fields: dict[str, Any]) -> str:
    """In a chain, the result of the task before is the input."""
    request, store = task.request, task.app.runtime.store
    links = requests.links(request)
    if fields.get("secrets") or _passes_secrets_on(links):
        raise InvalidInput(
            "agentq.run takes no secrets, since a Celery message lies in the broker in clear. "
            "Submit the run with Client.submit or POST /v1/runs, which encrypt them.",
            "secrets",
        )
    if fields.get("files"):
        raise InvalidInput("agentq.run takes no files. Submit the run with Client.submit or POST /v1/runs.", "files")
    if len(passed) == 1 and "input" not in fields:
        fields["input"], passed = passed[0], ()
    if passed or not {"agent", "input"} <= fields.keys():
        raise InvalidInput('agentq.run takes kwargs={"agent": ..., "input": ...}.')
    agent, input = str(fields.pop("agent")), fields.pop("input")
    target = {"kind": "celery", "id": request.id} | links
    with telemetry.continuing(vars(request)):
        id = submit(store, agent, input, fields, request.id, target)
    # Its result and its links are now the run's to deliver.
    requests.leave_unfinished(request)
    return f"accepted as run {id}"


def _passes_secrets_on(part: Json) -> bool:
    """Whether a later `agentq.run` of the canvas has any. They would be stored with this run."""
    if isinstance(part, list):
        return any(map(_passes_secrets_on, part))
    if not isinstance(part, dict):
        return False
    kwargs = part.get("kwargs") if part.get("task") == "agentq.run" else None
    return bool(isinstance(kwargs, dict) and kwargs.get("secrets")) or any(map(_passes_secrets_on, part.values()))
