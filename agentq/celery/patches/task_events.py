"""Celery's task events, which Flower reads, sent in batches: one by one they take as many round trips as the tasks."""

import os
import threading
from typing import Any

from celery.app.events import Events
from celery.events.dispatcher import EventDispatcher

_LINGER = 0.1
_BATCH = 200


class Dispatcher(EventDispatcher):  # type: ignore[misc]
    def __init__(self, *args: Any, on_send_buffered: Any = None, **options: Any) -> None:
        self._flush_due = False
        super().__init__(*args, **options, buffer_limit=_BATCH, on_send_buffered=self._flush_soon)
        if on_send_buffered:
            self.app.events.of_worker = self

    def publish(self, type: str, fields: dict[str, Any], producer: Any, **options: Any) -> None:
        """Only `task-sent` comes this way. In a worker's main process it joins the worker's own events."""
        batching = self.app.events.of_worker
        if batching and batching.enabled and batching.pid == os.getpid():
            batching.send(type, **fields)
        else:
            super().publish(type, fields, producer, **options)

    def close(self) -> None:
        self.flush()
        super().close()

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            threading.Timer(_LINGER, self._flush_now).start()

    def _flush_now(self) -> None:
        self._flush_due = False
        self.flush()


class TaskEvents(Events):  # type: ignore[misc]
    dispatcher_cls = f"{__name__}:Dispatcher"
    of_worker: Dispatcher | None = None
