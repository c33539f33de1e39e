"""kombu's Redis transport, made to follow a failover, to outlive a malformed message and to starve no priority."""

import json
import logging
from bisect import bisect
from contextlib import suppress
from queue import Empty
from typing import Any

from kombu import Connection
from kombu.connection import ConnectionPool, PooledConnection
from kombu.exceptions import OperationalError
from kombu.transport import redis

from agentq.celery.patches.acks import QoS
from agentq.store.failover.primary import Primary

log = logging.getLogger("agentq")

_MALFORMED_KEPT = 1000
# Celery's own waits grow to 30 s, which a worker would then spend idle after Redis is back.
RECONNECT = {"interval_start": 0.25, "interval_step": 0.25, "interval_max": 1}
# The transport options that kombu passes on to redis-py.
_CONNECTION_OPTIONS = (
    *("socket_timeout", "socket_connect_timeout", "socket_keepalive_options"),
    *("max_connections", "health_check_interval", "client_name"),
)
# kombu always takes from the first priority that has a message. Here, of ten takes, each begins with this priority.
_FAVOURED = (0, 0, 3, 0, 0, 0, 0, 3, 0, 6)


class Channel(redis.Channel):  # type: ignore[misc]
    QoS = QoS
    _popped: bytes | None = None
    _pooled: Any = None
    _taken = 0

    def __init__(self, transport: "Transport", **options: Any) -> None:
        # After a lost connection kombu forgets its address and then needs it again, which would end the worker.
        given = transport.client.transport_options
        primary: Primary = given["primary"]
        self._options = primary.connection_options() | {
            name: given[name] for name in _CONNECTION_OPTIONS if name in given
        }
        super().__init__(transport, **options)

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """The store's way to Redis. kombu reads a URL in its own way, and its sockets stay with a former primary."""
        if not asynchronous:
            return dict(self._options)
        channel = self

        class Polled(self._options["connection_class"]):  # type: ignore[misc,name-defined]
            def disconnect(self, *args: Any, **options: Any) -> None:
                """As in kombu's own class, the poller must let go of the socket."""
                super().disconnect(*args, **options)
                if channel._registered:
                    channel._on_connection_disconnect(self)

        health = {"health_check_interval": self.health_check_interval}
        return health | self._options | {"connection_class": Polled}

    def _has_address(self) -> bool:
        return self.connection is not None and self.connection.client is not None

    def _create_client(self, asynchronous: bool = False) -> Any:
        if asynchronous:
            client = super()._create_client(asynchronous)
            client.set_response_callback("BRPOP", self._remember)
            return client
        # kombu would build a client for each message, which is slow.
        if self._pooled is None or self._pooled.connection_pool is not self.pool:
            self._pooled = super()._create_client()
        return self._pooled

    def _remember(self, response: list[bytes] | None, **unused: Any) -> list[bytes] | None:
        self._popped = response[1] if response else None
        self._taken += bool(response)
        return response

    def priority(self, n: int) -> int:
        """kombu's own needs `priority_steps` to be sorted."""
        return int(redis.PRIORITY_STEPS[bisect(redis.PRIORITY_STEPS, n) - 1])

    def _brpop_start(self, timeout: float | None = None) -> None:
        favoured = _FAVOURED[self._taken % len(_FAVOURED)]
        self.priority_steps = sorted(redis.PRIORITY_STEPS, key=lambda priority: priority != favoured)
        super()._brpop_start(timeout)

    def _brpop_read(self, **options: Any) -> Any:
        # kombu lets a message that it cannot read end the worker, and puts it back for the next one.
        self._popped = None
        try:
            return super()._brpop_read(**options)
        except Exception as error:
            # kombu counts a KeyError as a lost connection, but here it is a field that the message lacks.
            from_redis = (OperationalError, self.ResponseError, *set(self.connection_errors) - {KeyError})
            if self._popped is None or isinstance(error, from_redis) or not self._has_address():
                raise
            self.set_aside(self._popped, type(error).__name__)
            # Unless it is acknowledged, it goes back to its queue and takes up a slot until then.
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                if (tag := json.loads(self._popped)["properties"]["delivery_tag"]) in self.qos._delivered:
                    self.qos.ack(tag)
            return True

    def set_aside(self, message: str | bytes, problem: str) -> None:
        key = self.connection.client.transport_options["malformed_key"]
        log.error("A malformed message was set aside in the Redis list %s: %s", key, problem)
        with self.conn_or_acquire() as client:
            client.pipeline().lpush(key, message).ltrim(key, 0, _MALFORMED_KEPT - 1).execute()

    def _basic_cancel(self, consumer_tag: str) -> Any:
        cancelled = super()._basic_cancel(consumer_tag)
        # A pop is still under way when a drain begins. What it brings would stay unread until the drain's end.
        if self._in_poll and not self.active_queues and self._has_address():
            with suppress(Empty):
                self._brpop_read()
        return cancelled


class Transport(redis.Transport):  # type: ignore[misc]
    Channel = Channel


class BrokerConnection(Connection):  # type: ignore[misc]
    """Swaps the class but not the transport's name, so that logs and Flower still show a Redis URL."""

    def get_transport_cls(self) -> type:
        return Transport

    def info(self) -> dict[str, Any]:
        """A worker gives this as JSON to whoever asks for its statistics."""
        options = {name: value for name, value in self.transport_options.items() if name != "primary"}
        return {**super().info(), "transport_options": options}

    def ensure_connection(self, *args: Any, **options: Any) -> Any:
        return super().ensure_connection(*args, **RECONNECT | options)

    def Pool(self, limit: int | None = None, **options: Any) -> Any:
        return _Pool(self, limit, **options)


class _Pooled(BrokerConnection, PooledConnection):  # type: ignore[misc]
    pass


class _Pool(ConnectionPool):  # type: ignore[misc]
    """kombu's own pool would give senders its own transport."""

    def new(self) -> _Pooled:
        return _Pooled(self, **dict(self.connection._info(resolve=False)))
