"""A worker inside the caller's process. It installs no signal handler and no logging."""

import threading
from collections.abc import Callable
from typing import Any

from celery import current_task
from celery.concurrency.base import apply_target
from celery.concurrency.thread import TaskPool
from celery.worker import state

from agentq.celery.host import Host
from agentq.core import loop
from agentq.engine import threads
from agentq.errors import ConfigError, Unavailable
from agentq.settings import Settings


class _Pool(TaskPool):  # type: ignore[misc]
    """Its threads are daemons, so that a run in progress cannot keep the process from exiting."""

    # Celery would otherwise forbid `.get()` in the whole process.
    task_join_will_block = False

    def on_apply(
        self,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
        callback: Any = None,
        accept_callback: Any = None,
        **unused: Any,
    ) -> None:
        threads.start(
            lambda: apply_target(target, args, {**(kwargs or {}), "app": self.app}, callback, accept_callback)
        )


def refuse_inside_a_task() -> None:
    # Users' code runs on a thread of its own, where Celery knows of no task.
    if current_task or loop.on_abandon.get(None):
        raise ConfigError("A Celery task cannot start a worker in its process. Use agent.as_tool(), or a Client.")


class EmbeddedHost(Host):
    """Workers in one process would share Celery's globals, so there is one, and every namespace uses its queue."""

    supervised = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.tick = 0.05
        self.conf.update(worker_send_task_events=False, worker_enable_remote_control=False)
        self.conf.broker_transport_options["polling_interval"] = 0.2
        ready = threading.Event()
        quiet = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        worker = self.WorkController(hostname="local@agentq", pool=_Pool, ready_callback=lambda _: ready.set(), **quiet)
        self._thread = threading.Thread(target=worker.start, name="agentq-worker", daemon=True)
        self._thread.start()
        if not ready.wait(60):
            raise Unavailable("The embedded worker did not start. The log says why.")

    def stop(self) -> None:
        state.should_stop = 0
        self._thread.join(2)
