"""The part of a worker that takes messages."""

import json
from contextlib import suppress

from celery.worker import consumer
from kombu import Message

from agentq.celery.patches import worker_state
from agentq.celery.patches.backend import OWN_TASKS


class Consumer(consumer.Consumer):  # type: ignore[misc]
    """Keeps the messages that Celery would only log and drop, and lets the keeper end our steps."""

    def on_decode_error(self, message: Message, exc: Exception) -> None:
        _set_aside(message, "it cannot be decoded")

    def on_unknown_message(self, body: object, message: Message) -> None:
        _set_aside(message, "it is not a task")

    def on_invalid_task(self, body: object, message: Message, exc: Exception) -> None:
        _set_aside(message, type(exc).__name__)

    def cancel_active_requests(self) -> None:
        """At SIGQUIT or a second Ctrl-C. Celery's own would raise on threads, and on prefork kill steps mid-lease.

        The keeper hands them back instead, with no grace.
        """
        worker_state.stop_now()
        for request in worker_state.active_requests():
            if request.task.name not in OWN_TASKS:
                with suppress(NotImplementedError):  # A thread cannot be ended.
                    request.cancel(self.pool, emit_retry=not request.task.acks_late)


def _set_aside(message: Message, problem: str) -> None:
    # Only `_raw` has the message as it was in the queue.
    message.channel.set_aside(json.dumps(message._raw, default=repr), problem)
    message.ack()
