"""The worker as a program: what it sets up in a process that is its own."""

import gc
import os
from contextlib import suppress

from celery import signals
from celery.concurrency import thread

from agentq.celery.patches.program import Program
from agentq.core import logs, telemetry
from agentq.settings import load_provider_variables


class Worker(Program):
    def prepare(self) -> None:
        logs.set_up(self.app.settings.redact, self.app.settings.log_json)
        load_provider_variables()
        telemetry.set_up()
        signals.worker_process_shutdown.connect(telemetry.flush)

    def ready(self) -> None:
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
