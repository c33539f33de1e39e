"""`send_task("agentq.run", ...)`: the task's id is the run's, and the run's end is the task's result."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from celery import Celery, Task
from celery.worker.request import Request

from agentq.celery.tasks import OPTIONS
from agentq.core import telemetry
from agentq.core.codec import Json
from agentq.errors import InvalidInput
from agentq.store.store import Store

Submit = Callable[[Store, str, Any, Mapping[str, Any], str, dict[str, Json]], str]
"""Takes an agent's name, an input, options, the run's id and whom to tell, as `client.submission.submit` does."""

_LINKS = ("callbacks", "errbacks", "chain", "chord", "group", "group_index", "root_id", "ignore_result")


class DiscreetRequest(Request):  # type: ignore[misc]
    """Keeps the input out of Flower and the log, unless `flower_details` asks for it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.app.settings.flower_details:
            self._argsrepr, self._kwargsrepr = "()", repr({"run": self.id})
            self.request_dict.update(argsrepr=self._argsrepr, kwargsrepr=self._kwargsrepr)


def register(app: Celery, submit: Submit) -> None:
    def run(task: Task, *passed: Any, **fields: Any) -> str:
        return _accept(task, submit, passed, fields)

    app.task(name="agentq.run", typing=False, Request=DiscreetRequest, **OPTIONS)(run)
    app.conf.task_routes = [partial(_route, app)]


def _route(app: Any, name: str, *unused: Any, **options: Any) -> dict[str, str] | None:
    """A caller's linked task that names no queue goes to Celery's usual one. On ours it would be dropped as unknown."""
    return None if name in app.tasks else {"queue": "celery"}


def _accept(task: Task, submit: Submit, passed: tuple[Any, ...], fields: dict[str, Any]) -> str:
    """In a chain, the result of the task before is the input."""
    request, store = task.request, task.app.runtime.store
    if len(passed) == 1 and "input" not in fields:
        fields["input"], passed = passed[0], ()
    if passed or not {"agent", "input"} <= fields.keys():
        raise InvalidInput('agentq.run takes kwargs={"agent": ..., "input": ...}.')
    agent, input = str(fields.pop("agent")), fields.pop("input")
    target = {"kind": "celery", "id": request.id} | {name: getattr(request, name) for name in _LINKS}
    with telemetry.continuing(vars(request)):
        id = submit(store, agent, input, fields, request.id, target)
    # Its result and its links are now the run's to deliver.
    request.ignore_result, request.callbacks, request.chain, request.chord = True, None, None, None
    return f"accepted as run {id}"
