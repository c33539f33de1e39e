"""A worker inside the caller's process. It installs no signal handler and no logging."""

import threading

from celery import current_task

from agentq.celery.app import Host
from agentq.celery.patches import worker_state
from agentq.celery.patches.pool import DaemonPool
from agentq.core import threads
from agentq.errors import ConfigError, Unavailable
from agentq.settings import Settings


def refuse_inside_a_task() -> None:
    # Users' code runs on a thread of its own, where Celery knows of no task.
    if current_task or threads.overseer.get():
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
        worker = self.WorkController(
            hostname="local@agentq", pool=DaemonPool, ready_callback=lambda _: ready.set(), **quiet
        )
        self._thread = threading.Thread(target=worker.start, name="agentq-worker", daemon=True)
        self._thread.start()
        if not ready.wait(60):
            raise Unavailable("The embedded worker did not start. The log says why.")

    def stop(self) -> None:
        worker_state.stop(0)
        self._thread.join(2)
