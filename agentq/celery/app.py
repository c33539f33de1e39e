"""The Celery app that runs steps."""

from functools import cached_property
from typing import Any

from celery import bootsteps
from celery.result import AsyncResult
from celery.worker import WorkController
from kombu import Queue

from agentq.celery import django, flags, links, revoking, tasks
from agentq.celery.broker import Broker
from agentq.celery.outbound import CeleryOutbound
from agentq.celery.patches import project
from agentq.celery.patches.consumer import Consumer
from agentq.celery.supervisor import UpkeepStep
from agentq.celery.worker import Worker
from agentq.engine.runtime import Runtime
from agentq.settings import Settings


class GuestStep(bootsteps.StartStopStep):  # type: ignore[misc]
    """Fits any kind of worker into the project around it, before it takes a message."""

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: WorkController, **options: object) -> None:
        super().__init__(worker, **options)
        if worker.app.supervised:
            flags.apply(worker)
            revoking.install()
        django.install(worker)

    def start(self, worker: WorkController) -> None:
        # Reaching Redis starts a thread, which must wait until the process is set up and the pool has forked.
        if worker.app.supervised:
            flags.check_redis_user(worker)


class Host(Broker):
    supervised = True
    """Whether the process is this worker's to stop."""
    time_limit: float | None = None
    """The most seconds that a step may take on this worker, whatever its own time-out."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.outbound = CeleryOutbound(self)
        self.runtimes: dict[str, Runtime] = {}
        self.tick = min(settings.lease_seconds / 4, 0.5)
        self.conf.update(
            worker_pool=None,
            worker_consumer=Consumer,
            worker_concurrency=settings.concurrency,
            # The sweep judges a message lost by its queue, so a worker must take only what it can start.
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_send_task_events=True,
            task_queues=[Queue(settings.namespace, routing_key=settings.namespace)],
        )
        self.steps["worker"].update((GuestStep, UpkeepStep))
        tasks.register(self)

    @property
    def runtime(self) -> Runtime:
        return self.runtimes[self.settings.namespace]

    def host(self, runtime: Runtime) -> None:
        self.runtimes[runtime.settings.namespace] = runtime
        known = {queue.name for queue in self.conf.task_queues}
        names = {name for agent in runtime.agents.values() for name in runtime.queues(agent)} - known
        self.conf.task_queues = [*self.conf.task_queues, *(Queue(name, routing_key=name) for name in sorted(names))]

    def set_current(self) -> None:
        """Leaves the project's own app current, if the process has one."""
        if not project.adopt():
            super().set_current()

    def set_default(self) -> None:
        """Leaves the project's own app the default, if the process has one."""
        if not project.adopt():
            super().set_default()

    def send_task(self, name: str, args: Any = None, kwargs: Any = None, *more: Any, **options: Any) -> AsyncResult:
        """As Celery's. A task of the project's own app that is linked to `agentq.run` is sent by that app."""
        sender = self.current_worker_task
        is_link = sender and sender.name.startswith("agentq.")
        if is_link and (app := links.owner(self, name, args, kwargs, options)):
            return links.send(app, name, args, kwargs, options)
        return super().send_task(name, args, kwargs, *more, **options)

    @cached_property
    def Worker(self) -> type:
        return Worker.bound_to(self)
