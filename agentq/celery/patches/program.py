"""How `celery worker` starts and ends, where that has no setting. Only a subclass of its `Worker` can change it."""

import os
import sys
import threading
import time
import warnings
from typing import Any

import click
from celery import Celery
from celery.apps.worker import Worker
from celery.utils.nodenames import gethostname

from agentq.celery.patches import worker_state


class Program(Worker):  # type: ignore[misc]
    """A subclass fills in `prepare` and `ready`, so that only this file names the hooks that call them."""

    has_returned = False
    """Whether Celery has finished with the worker. The program that started it may go on."""
    exiting_since: float | None = None
    """When Python began to wait for the process's threads, in order to exit."""

    def __init__(self, app: Celery | None = None, hostname: str | None = None, **options: Any) -> None:
        # Workers on one machine need different names, or Flower and the suspect rule take them for one.
        if hostname in (None, f"celery@{gethostname()}"):
            hostname = f"agentq-{os.getpid()}@{gethostname()}"
        # Celery's command passes prefork when no pool was named, and ignores `-P prefork` if the settings name one.
        command = click.get_current_context(silent=True)
        unnamed = command and command.get_parameter_source("pool") is click.core.ParameterSource.DEFAULT
        if unnamed or not (options.get("pool") or options.get("pool_cls")):
            usual = "prefork" if options.get("autoscale") else "threads"  # No other pool can grow and shrink.
            options["pool"] = (app or self.app).conf.worker_pool or usual
        # Mingle costs a second at each connect, and gossip grows with the square of the fleet.
        super().__init__(app, hostname, **options | {"without_mingle": True, "without_gossip": True})

    @classmethod
    def bound_to(cls, app: Celery) -> type:
        """The class that `app.Worker` must give, since that is what Celery's command builds."""
        bound: type = app.subclass_with_self(cls, name="Worker", reverse="Worker")
        return bound

    def prepare(self) -> None:
        """Called once Celery has set up logging, before it installs its signal handlers."""

    def ready(self) -> None:
        """Called on the main thread once Celery has set the process up, before the pool has a thread or a child."""

    def on_init_blueprint(self) -> None:
        super().on_init_blueprint()
        # Celery would advise against our choice at every reconnect. A step that has its lease should run on.
        warnings.filterwarnings("ignore", r"\s*In Celery 5.1 we introduced an optional breaking change")
        self.prepare()

    def on_start(self) -> None:
        super().on_start()
        self.ready()

    def start(self) -> None:
        try:
            super().start()
        finally:
            self.has_returned = True
            # `atexit` would call it only once the threads have ended.
            threading._register_atexit(self._note_exiting)  # type: ignore[attr-defined]

    def stop(self, in_sighandler: bool = False, exitcode: object = None) -> None:
        """Only a signal sets Celery's stop flag. After an error or a remote shutdown, it would wait with no drain."""
        if not worker_state.is_stopping():
            if exitcode:
                worker_state.fail(exitcode if isinstance(exitcode, int) else 1)
            else:
                worker_state.stop(0)
        super().stop(in_sighandler, exitcode)

    def terminate(self, in_sighandler: bool = False) -> None:
        """Celery drops the status of a cold shutdown, so it would exit with 0 when it has run out of files."""
        if not worker_state.is_stopping() and getattr(sys.exception(), "code", None):
            self.exitcode = 1
            worker_state.fail(1)
        worker_state.stop_now()
        super().terminate(in_sighandler)

    def _note_exiting(self) -> None:
        self.exiting_since = time.monotonic()
