"""kombu's Redis transport, made to outlive a Redis restart and a malformed message."""

import json
import logging
from typing import Any

from kombu import Connection
from kombu.transport import redis

log = logging.getLogger("agentq")

_MALFORMED_KEPT = 1000


class _Sturdy:
    """What both kinds of channel need."""

    connection: Any

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        # After a lost connection kombu forgets its address and then needs it again, which would end the worker.
        known: dict[bool, dict[str, Any]] = self.__dict__.setdefault("_known_connparams", {})
        if self.connection is not None and self.connection.client is not None:
            for kind in {False, True} - known.keys():
                known[kind] = super()._connparams(kind)  # type: ignore[misc]
        return dict(known[asynchronous])

    def _brpop_read(self, **options: Any) -> Any:
        try:
            return super()._brpop_read(**options)  # type: ignore[misc]
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            self.set_aside(error.doc if isinstance(error, json.JSONDecodeError) else error.object, error)
            return True

    def set_aside(self, message: str | bytes, error: Exception) -> None:
        key = self.connection.client.transport_options["malformed_key"]
        log.error("A malformed message was set aside in the Redis list %s: %s", key, type(error).__name__)
        with self.conn_or_acquire() as client:  # type: ignore[attr-defined]
            client.pipeline().lpush(key, message).ltrim(key, 0, _MALFORMED_KEPT - 1).execute()


class _Forgiving:
    """What both kinds of transport need."""

    def _deliver(self, message: Any, queue: str) -> None:
        try:
            super()._deliver(message, queue)  # type: ignore[misc]
        except self.connection_errors:  # type: ignore[attr-defined]
            raise
        except Exception as error:
            tag = isinstance(message, dict) and isinstance(message.get("properties"), dict) and message["properties"]
            tag = tag and str(tag.get("delivery_tag"))
            channels = self.channels  # type: ignore[attr-defined]
            channels[0].set_aside(json.dumps(message, default=repr), error)
            for channel in channels:
                if tag in channel.qos._delivered:
                    channel.qos.ack(tag)


class Channel(_Sturdy, redis.Channel):  # type: ignore[misc]
    pass


class SentinelChannel(_Sturdy, redis.SentinelChannel):  # type: ignore[misc]
    pass


class Transport(_Forgiving, redis.Transport):  # type: ignore[misc]
    Channel = Channel


class SentinelTransport(_Forgiving, redis.SentinelTransport):  # type: ignore[misc]
    Channel = SentinelChannel


class BrokerConnection(Connection):  # type: ignore[misc]
    """Swaps the class but not the transport's name, so that Flower still sees a Redis URL."""

    def get_transport_cls(self) -> type:
        return SentinelTransport if self.transport_cls == "sentinel" else Transport
