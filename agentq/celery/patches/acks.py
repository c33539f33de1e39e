"""Acknowledgements that stay in the worker for wake-ups, and go to Redis for all other tasks."""

from typing import Any

from kombu.transport import redis, virtual


class QoS(redis.QoS):  # type: ignore[misc]
    """kombu copies each message to Redis until it is acknowledged, to deliver it again after a crash.

    The sweep does that for a wake-up, and sooner, so it is spared those two round trips.
    """

    def append(self, message: Any, delivery_tag: str) -> None:
        (virtual.QoS if _is_wakeup(message) else redis.QoS).append(self, message, delivery_tag)

    def ack(self, delivery_tag: str) -> None:
        (virtual.QoS if _is_wakeup(self._delivered.get(delivery_tag)) else redis.QoS).ack(self, delivery_tag)

    def reject(self, delivery_tag: str, requeue: bool = False) -> None:
        message = self._delivered.get(delivery_tag)
        if requeue and _is_wakeup(message):
            super().append(message, delivery_tag)  # kombu puts a message back from its copy.
        super().reject(delivery_tag, requeue)

    def restore_unacked(self, client: Any = None) -> None:
        """A stopping worker may have taken a wake-up that its pool never began, even for a step it handed back."""
        from agentq.celery.patches import worker_state  # It is slow to import, and only a worker gets here.

        # After a lost connection the steps run on, and their messages would come twice.
        if worker_state.is_stopping():
            for tag, message in list(self._delivered.items()):
                if _is_wakeup(message):
                    super().append(message, tag)
        super().restore_unacked(client)


def _is_wakeup(message: Any) -> bool:
    headers = getattr(message, "headers", None)
    return isinstance(headers, dict) and "agentq_stamp" in headers
