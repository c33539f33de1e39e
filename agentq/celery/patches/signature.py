"""The Celery signature of a wake-up."""

import uuid
from typing import Any

from celery.canvas import Signature

_MESSAGE_OPTIONS = ("group_id", "group_index", "chord", "root_id", "shadow", "ignore_result", "argsrepr", "kwargsrepr")


class WakeupSignature(Signature):  # type: ignore[misc]
    """A wake-up needs neither Celery's deep copies, which a chord makes several of, nor its routing and results."""

    def clone(self, args: Any = None, kwargs: Any = None, **options: Any) -> Signature:
        merged = self._merge(args, kwargs, options)[2]
        return WakeupSignature(self.task, kwargs=self.kwargs, options=merged, immutable=True, app=self._app)

    def apply_async(self, args: Any = None, kwargs: Any = None, producer: Any = None, **given: Any) -> None:
        app, options = self._app, self.options | given
        parent = app.current_worker_task
        message = app.amqp.create_task_message(
            options.get("task_id") or str(uuid.uuid4()),
            self.task,
            kwargs=self.kwargs,
            create_sent_event=True,
            parent_id=parent.request.id if parent else None,
            **{name: options.get(name) for name in _MESSAGE_OPTIONS},
        )
        delivery = {name: options[name] for name in ("queue", "priority", "headers", "declare")}
        with app.producer_or_acquire(producer) as sender:
            app.amqp.send_task_message(sender, self.task, message, **delivery)
