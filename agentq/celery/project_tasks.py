"""Sends a task of the user's own Celery app, linked to the task that brings its outcome back."""

from typing import Any

from celery import Task
from celery.local import Proxy
from kombu.exceptions import EncodeError, OperationalError
from kombu.serialization import dumps

from agentq.celery import replies
from agentq.celery.broker import Broker
from agentq.core.codec import Json
from agentq.core.signals import RECHECK_SECONDS, NotRun, Park
from agentq.errors import ConfigError, describe
from agentq.tools.context import ReturnAddress

_PLACE = ("queue", "exchange", "routing_key")


class ProjectTask:
    def __init__(self, task: Task) -> None:
        self.name: str = task.name
        self._given = task
        # A shared task belongs to whichever app is current, and in an agent's worker that may be another.
        self._at_definition = _resolved(task)

    @property
    def is_eager(self) -> bool:
        return bool(self._task().app.conf.task_always_eager)

    def sendable(self, value: object, as_json: Json) -> object:
        """The validated value if the task's serializer takes it, as it does a date, and otherwise the model's JSON."""
        try:
            dumps(value, self._at_definition.serializer)
        except EncodeError:
            return as_json
        return value

    def run_here(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self._task().apply_async(args, kwargs).get(disable_sync_subtasks=False)

    def send(self, args: list[Any], kwargs: dict[str, Any], address: ReturnAddress) -> None:
        """While the task's broker is away, the step waits."""
        task = self._task()
        away = f"the broker of the Celery task {self.name} is not available"
        links = replies.links(task.app, address, serializer=task.serializer, **_place(task, args, kwargs))
        with task.app.producer_or_acquire() as producer:
            try:
                producer.connection.ensure_connection(max_retries=0)
            except OperationalError as error:
                raise NotRun(f"{away}: {describe(error)}") from None
            try:
                task.apply_async(args, kwargs, task_id=address.task_id, producer=producer, add_to_parent=False, **links)
            except OperationalError as error:  # It may have been sent.
                raise Park("tool_server", RECHECK_SECONDS, f"{away}: {describe(error)}") from None

    def _task(self) -> Task:
        if type(self._given) is not Proxy or _is_projects(self._at_definition):
            return self._at_definition
        if _is_projects(task := _resolved(self._given)):
            return task
        raise ConfigError(
            f"The task {self.name!r} has no Celery app with a broker. Import your project's app before its agents."
        )


def _resolved(task: Task) -> Task:
    return task._get_current_object() if issubclass(type(task), Proxy) else task


def _is_projects(task: Task) -> bool:
    """Where a project has made no app, Celery makes up one that is called "default"."""
    app = task.app
    return not isinstance(app, Broker) and bool(
        app.main != "default" or app.conf.broker_url or app.conf.task_always_eager
    )


def _place(task: Task, args: list[Any], kwargs: dict[str, Any]) -> dict[str, str]:
    """Where the task goes. Its outcome goes there too, since those workers are known to be running."""
    own = {name: value for name in _PLACE if (value := getattr(task, name, None)) is not None}
    route = task.app.amqp.router.route(own, task.name, args, kwargs, task)
    return {name: getattr(route[name], "name", route[name]) for name in _PLACE if route.get(name) is not None}
