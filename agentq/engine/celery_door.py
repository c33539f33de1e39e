"""`send_task("agentq.run", ...)`: the task's id is the run's, and the run's end is the task's result."""

from typing import Any

from celery import Task
from celery.app.task import Context
from celery.worker.request import Request

from agentq import submission, telemetry
from agentq.errors import InvalidInput, RunCancelled, RunFailed
from agentq.store import catalogue, runs
from agentq.store.records import RunRecord, Status
from agentq.store.store import Store

_LINKS = ("callbacks", "errbacks", "chain", "chord", "group", "group_index", "root_id", "ignore_result")


class DiscreetRequest(Request):  # type: ignore[misc]
    """Keeps the input out of Flower and the log, unless `flower_details` asks for it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.app.settings.flower_details:
            self._argsrepr, self._kwargsrepr = "()", repr({"run": self.id})
            self.request_dict.update(argsrepr=self._argsrepr, kwargsrepr=self._kwargsrepr)


def route(app: Any, name: str, *unused: Any, **options: Any) -> dict[str, str] | None:
    """A caller's linked task that names no queue goes to Celery's usual one. On ours it would be dropped as unknown."""
    return None if name in app.tasks else {"queue": "celery"}


def accept(task: Task, *passed: Any, **fields: Any) -> str:
    """In a chain, the result of the task before is the input."""
    request, store = task.request, task.app.runtime.store
    if len(passed) == 1 and "input" not in fields:
        fields["input"], passed = passed[0], ()
    if passed or not {"agent", "input"} <= fields.keys():
        raise InvalidInput('agentq.run takes kwargs={"agent": ..., "input": ...}.')
    listing, input = catalogue.read(store, str(fields.pop("agent"))), fields.pop("input")
    with telemetry.continuing(vars(request)):
        new = submission.build(listing, input, submission.Options.of(fields), run_id=request.id)
    new.targets.append({"kind": "celery", "id": request.id} | {name: getattr(request, name) for name in _LINKS})
    id, _ = runs.submit(store, new)
    # Its result and its links are now the run's to deliver.
    request.ignore_result, request.callbacks, request.chain, request.chord = True, None, None, None
    return f"accepted as run {id}"


def deliver(app: Any, store: Store, run: RunRecord, target: dict[str, Any]) -> None:
    request = Context(target, delivery_info={})
    if run.status is not Status.SUCCEEDED:
        assert run.error
        error = (
            RunFailed(run.error.message, run.error.code)
            if run.status is Status.FAILED
            else RunCancelled(run.error.message)
        )
        app.backend.mark_as_failure(request.id, error, request=request, store_result=not request.ignore_result)
        return
    output = runs.document(store, run, "output")
    family = {"parent_id": request.id, "root_id": request.root_id or request.id}
    for callback in request.callbacks or ():
        app.signature(callback).apply_async((output,), **family)
    if request.chain:
        app.signature(request.chain[-1]).apply_async((output,), chain=request.chain[:-1], **family)
    app.backend.mark_as_done(request.id, output, request)
