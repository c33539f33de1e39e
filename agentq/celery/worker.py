"""The worker as a program: what it sets up in a process that is its own."""

import gc
import math
import sys
import threading

from celery import signals
from celery.concurrency import prefork, thread

from agentq.celery.patches import children
from agentq.celery.patches.program import Program
from agentq.celery.supervisor import silence_limit
from agentq.core import logs, scheduling, telemetry
from agentq.core.processes.guardian import Guardian
from agentq.engine.warm_up import warm_up
from agentq.settings import load_provider_variables


class Worker(Program):
    guardian: Guardian | None = None

    def prepare(self) -> None:
        logs.set_up(self.app.settings.redact, self.app.settings.log_json)
        load_provider_variables()
        telemetry.set_up()
        signals.worker_process_shutdown.connect(telemetry.flush)

    def ready(self) -> None:
        # What is imported lives as long as the worker, and a task's objects are freed by their reference counts.
        gc.set_threshold(max(gc.get_threshold()[0], 20_000))
        for runtime in self.app.runtimes.values():
            warm_up(runtime)
        gc.freeze()
        if not issubclass(self.pool_cls, prefork.TaskPool):
            children.mend()
        if threading.current_thread() is threading.main_thread():
            # An editor's debugger stops every thread at a breakpoint.
            debugged = "pydevd" in sys.modules
            self.guardian = Guardian(math.inf if debugged else silence_limit(self.app.settings.lease_seconds))
        if issubclass(self.pool_cls, thread.TaskPool):
            scheduling.take_batch_policy()
