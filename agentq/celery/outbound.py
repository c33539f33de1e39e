"""What the engine asks of Celery: to send wake-ups and users' tasks, and to end the task that submitted a run."""

from collections.abc import Callable

from celery import states
from celery.app.task import Context

from agentq.celery.broker import Broker
from agentq.celery.patches.backend import unwatched
from agentq.core.codec import Json
from agentq.errors import RunCancelled, RunFailed
from agentq.store.records import Wakeup
from agentq.store.schema import RunRecord, Status
from agentq.tools.context import ReturnAddress, TaskCall


class CeleryOutbound:
    def __init__(self, app: Broker) -> None:
        self._app = app

    def send_wakeups(self, namespace: str, wakeups: list[Wakeup]) -> None:
        self._app.send_wakeups(namespace, wakeups)

    def call_task(self, call: TaskCall, return_address: Callable[[], ReturnAddress]) -> object:
        from agentq.celery import project_tasks  # It registers the reply tasks with every app in the process.

        return project_tasks.call(call, return_address)

    def deliver_result(self, run: RunRecord, output: Json, task: dict[str, Json]) -> None:
        request = Context(task, delivery_info={})
        with unwatched():
            if run.status is Status.SUCCEEDED:
                self._succeed(request, output)
            elif run.status is Status.CANCELLED and self._app.backend.get_state(request.id) == states.REVOKED:
                # As for any revoked task, its chord is told, and its error callbacks are not called.
                self._app.backend.mark_as_revoked(request.id, "revoked", request=request)
            else:
                self._fail(request, run)

    def _succeed(self, request: Context, output: Json) -> None:
        family = {"parent_id": request.id, "root_id": request.root_id or request.id}
        for callback in request.callbacks or ():
            self._app.signature(callback).apply_async((output,), **family)
        if request.chain:
            self._app.signature(request.chain[-1]).apply_async((output,), chain=request.chain[:-1], **family)
        self._app.backend.mark_as_done(request.id, output, request)

    def _fail(self, request: Context, run: RunRecord) -> None:
        assert run.error
        failed = run.status is Status.FAILED
        error = RunFailed(run.error.message, run.error.code) if failed else RunCancelled(run.error.message)
        self._app.backend.mark_as_failure(request.id, error, request=request, store_result=not request.ignore_result)
