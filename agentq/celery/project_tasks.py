"""Sends a task of the user's own Celery app, linked to the task that brings its outcome back."""

from collections.abc import Callable

from celery import Celery, Task
from celery.local import Proxy
from kombu.exceptions import EncodeError, OperationalError
from kombu.serialization import dumps

from agentq.celery import replies
from agentq.celery.broker import Broker
from agentq.core.codec import Json
from agentq.core.signals import RECHECK_SECONDS, NotRun, Park
from agentq.errors import ConfigError, describe
from agentq.tools.context import SENT, ReturnAddress, TaskCall

_PLACE = ("queue", "exchange", "routing_key")


def call(asked: TaskCall, return_address: Callable[[], ReturnAddress]) -> object:
    task = _task(asked)
    args = [_sendable(task, value, asked.given.get(place, value)) for place, value in enumerate(asked.args)]
    kwargs = {name: _sendable(task, value, asked.given[name]) for name, value in asked.kwargs.items()}
    if task.app.conf.task_always_eager:
        return task.apply_async(args, kwargs).get(disable_sync_subtasks=False)
    _send(task, args, kwargs, return_address())
    return SENT


def _sendable(task: Task, value: object, as_json: Json) -> object:
    """The validated value if the task's serializer takes it, as it does a date, and otherwise the model's JSON."""
    try:
        dumps(value, task.serializer)
    except EncodeError:
        return as_json
    return value


def _send(task: Task, args: list[object], kwargs: dict[str, object], address: ReturnAddress) -> None:
    """While the task's broker is away, the step waits."""
    away = f"the broker of the Celery task {task.name} is not available"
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


def _task(asked: TaskCall) -> Task:
    """A shared task is taken from the app that was current at its tool's definition, or else from today's."""
    if type(asked.task) is not Proxy:
        return asked.task
    for app in (asked.app, asked.task.app):
        if _is_projects(app):
            return app.tasks[asked.task.name]
    raise ConfigError(
        f"The task {asked.task.name!r} has no Celery app with a broker. Import your project's app before its agents."
    )


def _is_projects(app: Celery) -> bool:
    """Where a project has made no app, Celery makes up one that is called "default"."""
    return not isinstance(app, Broker) and bool(
        app.main != "default" or app.conf.broker_url or app.conf.task_always_eager
    )


def _place(task: Task, args: list[object], kwargs: dict[str, object]) -> dict[str, str]:
    """Where the task goes. Its outcome goes there too, since those workers are known to be running."""
    own = {name: value for name in _PLACE if (value := getattr(task, name, None)) is not None}
    route = task.app.amqp.router.route(own, task.name, args, kwargs, task)
    return {name: getattr(route[name], "name", route[name]) for name in _PLACE if route.get(name) is not None}
