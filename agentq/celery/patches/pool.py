"""The embedded worker's pool."""

from collections.abc import Callable
from typing import Any

from celery.concurrency.base import apply_target
from celery.concurrency.thread import TaskPool

from agentq.core import threads


class DaemonPool(TaskPool):  # type: ignore[misc]
    """Its threads are daemons. With Celery's, a run in progress would keep the caller's process from exiting."""

    # Celery would otherwise forbid `.get()` in the whole process.
    task_join_will_block = False

    def on_apply(
        self,
        target: Callable[..., object],
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
        callback: Callable[..., object] | None = None,
        accept_callback: Callable[..., object] | None = None,
        **unused: Any,
    ) -> None:
        # The tracer would look the task up in the current app, which is the caller's own.
        options = {**(kwargs or {}), "app": self.app}
        threads.start(lambda: apply_target(target, args, options, callback, accept_callback))
