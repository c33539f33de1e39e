"""The Celery app that runs steps."""

import gc
import json
import os
import warnings
from contextlib import suppress
from functools import cached_property
from typing import Any

import click
from celery import bootsteps, signals
from celery.apps.worker import Worker
from celery.concurrency import thread
from celery.utils.nodenames import gethostname
from celery.worker import state
from celery.worker.consumer import Consumer
from kombu import Queue

from agentq.celery import tasks
from agentq.celery.broker import Broker
from agentq.celery.keeper import Keeper, active_requests
from agentq.celery.outbound import CeleryOutbound
from agentq.celery.patches.backend import OWN_TASKS
from agentq.core import logs, telemetry
from agentq.engine.runtime import Runtime
from agentq.settings import Settings, load_provider_variables


class _Keep(bootsteps.StartStopStep):  # type: ignore[misc]
    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        # Set before the pool forks, so that its children have them.
        for runtime in worker.app.runtimes.values():
            runtime.worker, runtime.main_pid = worker.hostname, os.getpid()
            _ = runtime.listings, runtime.versions

    def start(self, worker: Any) -> None:
        Keeper(worker).start()


class _Consumer(Consumer):  # type: ignore[misc]
    """Keeps the messages that Celery would only log and drop."""

    def on_decode_error(self, message: Any, exc: Exception) -> None:
        _set_aside(message, "it cannot be decoded")

    def on_unknown_message(self, body: Any, message: Any) -> None:
        _set_aside(message, "it is not a task")

    def on_invalid_task(self, body: Any, message: Any, exc: Exception) -> None:
        _set_aside(message, type(exc).__name__)

    def cancel_active_requests(self) -> None:
        """At SIGQUIT or a second Ctrl-C. The keeper then hands our steps back, with no grace."""
        state.should_terminate = True
        for request in active_requests():
            if request.task.name not in OWN_TASKS:
                with suppress(NotImplementedError):  # A thread cannot be ended.
                    request.cancel(self.pool, emit_retry=not request.task.acks_late)


def _set_aside(message: Any, problem: str) -> None:
    message.channel.set_aside(json.dumps(message._raw, default=repr), problem)
    message.ack()


class _Worker(Worker):  # type: ignore[misc]
    def __init__(self, app: Any = None, hostname: str | None = None, **options: Any) -> None:
        # Workers on one machine need different names, or Flower and the suspect rule take them for one.
        if hostname in (None, f"celery@{gethostname()}"):
            hostname = f"agentq-{os.getpid()}@{gethostname()}"
        # Celery's command passes prefork when no pool was named, and ignores `-P prefork` if the settings name one.
        command = click.get_current_context(silent=True)
        unnamed = command and command.get_parameter_source("pool") is click.core.ParameterSource.DEFAULT
        if unnamed or not (options.get("pool") or options.get("pool_cls")):
            options["pool"] = (app or self.app).conf.worker_pool or "threads"
        # Mingle costs a second at each connect, and gossip grows with the square of the fleet.
        super().__init__(app, hostname, **options | {"without_mingle": True, "without_gossip": True})

    def on_init_blueprint(self) -> None:
        super().on_init_blueprint()
        logs.set_up(self.app.settings.redact, self.app.settings.log_json)
        load_provider_variables()
        telemetry.set_up()
        # Celery would advise against our choice at every reconnect. A step that has its lease should run on.
        warnings.filterwarnings("ignore", r"\s*In Celery 5.1 we introduced an optional breaking change")
        signals.worker_process_shutdown.connect(telemetry.flush)

    def on_start(self) -> None:
        super().on_start()
        # What was imported lives as long as the worker, and a task's objects are freed by their reference counts.
        gc.freeze()
        gc.set_threshold(max(gc.get_threshold()[0], 20_000))
        if issubclass(self.pool_cls, thread.TaskPool):
            _wake_without_preempting()


def _wake_without_preempting() -> None:
    """A thread that wakes needs the interpreter's lock, so putting it ahead of the lock's holder only wastes a switch.

    Linux's batch policy stops that, and leaves the worker's share of the CPU as it is. An operator's own choice stands.
    """
    with suppress(AttributeError, OSError):  # Another system, or a sandbox that forbids it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class Host(Broker):
    supervised = True
    """Whether the process is this worker's to stop."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.outbound = CeleryOutbound(self)
        self.runtimes: dict[str, Runtime] = {}
        self.tick = min(settings.lease_seconds / 4, 0.5)
        self.conf.update(
            worker_pool=None,
            worker_consumer=_Consumer,
            worker_concurrency=settings.concurrency,
            # The sweep judges a message lost by its queue, so a worker must take only what it can start.
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_send_task_events=True,
            task_queues=[Queue(settings.namespace, routing_key=settings.namespace)],
        )
        self.steps["worker"].add(_Keep)
        tasks.register(self)

    @property
    def runtime(self) -> Runtime:
        return self.runtimes[self.settings.namespace]

    def host(self, runtime: Runtime) -> None:
        self.runtimes[runtime.settings.namespace] = runtime
        known = {queue.name for queue in self.conf.task_queues}
        names = {name for agent in runtime.agents.values() for name in runtime.queues(agent)} - known
        self.conf.task_queues = [*self.conf.task_queues, *(Queue(name, routing_key=name) for name in sorted(names))]

    @cached_property
    def Worker(self) -> type:
        worker: type = self.subclass_with_self(_Worker, name="Worker", reverse="Worker")
        return worker
