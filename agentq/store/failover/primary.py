"""The sockets that one process has open to one Redis.

A socket to a former primary can stay open for ever, and may even go on taking writes. So a thread watches where the
primary is, and when it has moved, cuts every socket: those of the stores, the listeners and the broker. Each of them
already reconnects after a lost connection, and none has to check anything before a command.
"""

import math
import os
import pkgutil
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import redis
from redis.connection import AbstractConnection

from agentq.core.redis_url import Login, Place, RedisUrl
from agentq.errors import ConfigError
from agentq.store import patches

# How long a replica's departure may turn out to be its promotion, before a confirmed write is believed.
_DOUBT_SECONDS = 2


class Primary(ABC):
    _watch_ended: threading.Event

    def __init__(self, url: RedisUrl) -> None:
        self.url = url
        self.generation = 0
        """How often the sockets were cut."""
        self._credentials = _credentials(url)
        self._begin_in_this_process()
        _all.add(self)

    def connection_options(self) -> dict[str, Any]:
        """The arguments of a redis-py pool whose connections follow this primary."""
        url = self.url
        kind = (
            patches.UnixConnection if url.socket_path else patches.TlsConnection if url.tls else patches.TcpConnection
        )
        timeouts = {"socket_timeout": 10, "socket_connect_timeout": 3}
        return timeouts | self._options() | {"db": url.db, "connection_class": kind, "primary": self}

    def open(self, dial: Callable[[Place | None], socket.socket]) -> socket.socket:
        """Gives the socket that `dial` opens to the primary, and cuts it when the primary moves."""
        with self._changed:
            if self._watch_ended.is_set():
                self._start_watching(ended := threading.Event())
                self._watch_ended = ended
            self._opening += 1
        try:
            while True:
                with self._changed:
                    place, generation = self._locate(), self.generation
                opened = dial(place)
                with self._changed:
                    if generation == self.generation:
                        self._sockets.add(opened)
                        return opened
                opened.close()
        finally:
            with self._changed:
                self._opening -= 1

    def vouch(self, generation: int, replicas: int | None) -> None:
        """Raises `ConnectionError` if a write that began in that generation may have gone to a former primary.

        The replicas that stay with a former primary go on confirming its writes, so their word is not enough just
        after another has left.
        """
        with self._changed:
            if generation == self.generation and replicas is not None:
                self._count_replicas(replicas)
            doubt = self._unsettled_at + _DOUBT_SECONDS - time.monotonic()
            if self._changed.wait_for(lambda: generation != self.generation, max(doubt, 0)):
                raise redis.ConnectionError("its primary changed during a write")

    @abstractmethod
    def _start_watching(self, ended: threading.Event) -> None:
        """Starts threads that run for as long as `_is_in_use`, whatever a server or a credential provider raises."""

    def _locate(self) -> Place | None:
        return None

    def _begin_in_this_process(self) -> None:
        """A forked child has no watching thread, and must not cut its parent's sockets."""
        self._changed = threading.Condition()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._opening = 0
        self._watch_ended = threading.Event()
        self._watch_ended.set()
        self._replicas = 0
        self._unsettled_at = -math.inf

    def _is_in_use(self, ended: threading.Event) -> bool:
        with self._changed:
            if not self._opening and all(opened.fileno() < 0 for opened in self._sockets):
                ended.set()
        return not ended.is_set()

    def _count_replicas(self, count: int) -> None:
        with self._changed:
            if count < self._replicas:
                self._unsettled_at = time.monotonic()
            self._replicas = count

    def _cut(self) -> None:
        """Wakes whoever is blocked on a socket. Closing it is left to its owner."""
        with self._changed:
            self.generation += 1
            self._replicas, self._unsettled_at = 0, -math.inf
            for opened in self._sockets:
                with suppress(OSError):
                    # A TLS socket's own method would drop the encryption under a thread that is still writing.
                    socket.socket.shutdown(opened, socket.SHUT_RDWR)
            self._sockets.clear()
            self._changed.notify_all()

    def _lookout(self, patience: float, place: Place | None = None, login: Login | None = None) -> AbstractConnection:
        """A connection for the watching threads, which is never cut."""
        kind: Callable[..., AbstractConnection] = redis.SSLConnection if self.url.tls else redis.Connection
        if self.url.socket_path:
            kind = redis.UnixDomainSocketConnection
        quick = {"socket_timeout": patience, "socket_connect_timeout": patience, "health_check_interval": 0}
        return kind(**self._options(place, login) | quick | {"driver_info": None, "client_name": None})

    def _options(self, place: Place | None = None, login: Login | None = None) -> dict[str, Any]:
        options = {"protocol": 2, **self.url.options, **(vars(login) if login else self._credentials)}
        if self.url.socket_path:
            options.pop("socket_keepalive", None)
            return options | {"path": self.url.socket_path}
        return options | (place or self.url.places[0])._asdict()


def _credentials(url: RedisUrl) -> dict[str, object]:
    if not url.credential_provider:
        return vars(url.login)
    try:
        return {"credential_provider": pkgutil.resolve_name(url.credential_provider)()}
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ConfigError(
            f"The credential_provider in the Redis URL cannot be loaded: {error}. "
            "Name a redis.CredentialProvider that takes no arguments, as in package.module.Class."
        ) from None


def _after_fork() -> None:
    for primary in _all:
        primary._begin_in_this_process()


_all: WeakSet[Primary] = WeakSet()
os.register_at_fork(after_in_child=_after_fork)
