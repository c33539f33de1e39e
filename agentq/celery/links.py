"""Sends a task that is linked to `agentq.run` through the project's own app, if it is one of that app's."""

import threading
from functools import cache
from typing import Any

from celery import Celery
from celery.result import AsyncResult

from agentq.celery.patches import project

# Options that tie a message to the app that was about to send it.
_HOSTS = ("producer", "connection", "router", "task_type", "result_cls", "serializer", "ignore_result")
_importing = threading.Lock()


def owner(host: Celery, name: str, args: Any, kwargs: Any, options: dict[str, Any]) -> Celery | None:
    """The project's app, if it has the task or a route for it. Any other task is for the fleet's Redis."""
    if name.startswith("agentq.") or (app := project.find()) is None or options.get("queue") in _queues(host):
        return None
    with _importing:
        _discover_tasks(app)
    is_routed = name not in host.tasks and app.amqp.router.lookup_route(name, args or (), kwargs or {}, options)
    return app if name in app.tasks or is_routed else None


def send(app: Celery, name: str, args: Any, kwargs: Any, options: dict[str, Any]) -> AsyncResult:
    """A task that the app has is sent with its own options, such as its queue and its serializer."""
    options = {key: value for key, value in options.items() if key not in _HOSTS and value is not None}
    return app.signature(name, args, kwargs).apply_async(**options)


def _queues(host: Celery) -> list[str]:
    return [queue.name for queue in host.conf.task_queues]


@cache
def _discover_tasks(app: Celery) -> None:
    """`autodiscover_tasks` and `imports` wait for one of the app's own workers to start."""
    app.loader.import_default_modules()
