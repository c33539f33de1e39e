"""A primary behind one address, such as a DNS name, a Service or a proxy, which says nothing when it moves.

A standing connection shows what the process's other connections see, and a new one shows where the address leads now.
"""

import re
import threading
import time
from contextlib import suppress

import redis
from redis.connection import AbstractConnection

from agentq.store.failover.primary import Primary
from agentq.store.failover.replicas import replica_count

_TICK = 0.5
_PATIENCE = 1.0
# A new connection costs a handshake. So one is made at every tick only for a while after a sign of a failover.
_DIAL_SECONDS = 3
_ALERT_SECONDS = 15


class _Probe:
    """A connection, and what its server last said of itself. Where INFO is forbidden, that is nothing."""

    def __init__(self, connection: AbstractConnection) -> None:
        self._connection = connection
        self._is_asking = False
        self.info = b""

    def answers(self, patience: float) -> bool:
        """A question that is not answered in time stays open, so a server that was only slow can still answer it."""
        if not self._is_asking:
            self._connection.send_command("INFO", "server", "replication")
        self._is_asking = not self._connection.can_read(patience)
        if not self._is_asking:
            with suppress(redis.ResponseError):
                self.info = self._connection.read_response()
        return not self._is_asking

    def rest(self, seconds: float) -> None:
        """Ends early if the server hangs up."""
        self._connection.can_read(seconds)

    def close(self) -> None:
        self._connection.disconnect()

    @property
    def server(self) -> bytes | None:
        found = re.search(rb"run_id:(\w+)", self.info)
        return found[1] if found else None

    @property
    def is_primary(self) -> bool:
        return b"role:master" in self.info

    @property
    def is_alone(self) -> bool:
        """Nothing can take its place. A primary keeps its backlog for an hour after its last replica has left."""
        return self.is_primary and replica_count(self.info) == 0 and b"repl_backlog_active:0" in self.info


class OneAddress(Primary):
    def _start_watching(self, ended: threading.Event) -> None:
        threading.Thread(target=self._watch, args=(ended,), name="agentq-failover", daemon=True).start()

    def _watch(self, ended: threading.Event) -> None:
        standing: _Probe | None = None
        was_silent = False
        while self._is_in_use(ended):
            try:
                standing = standing or self._dial()
            except Exception as error:
                was_silent |= isinstance(error, redis.TimeoutError)
                time.sleep(_TICK)
                continue
            if was_silent:
                self._cut()  # What was opened meanwhile may be waiting on a server that will never answer.
            successor = None
            with suppress(Exception):
                successor = self._stay_with(standing, ended)
            # A server that hung up on this connection may have gone without a word to the idle ones.
            if not ended.is_set():
                self._cut()
            standing.close()
            standing, was_silent = successor, False
        if standing:
            standing.close()

    def _stay_with(self, standing: _Probe, ended: threading.Event) -> _Probe | None:
        """Returns a new connection once that leads to another primary, or works where the standing one does not."""
        dial_at = time.monotonic() + _DIAL_SECONDS
        self._count_replicas(replica_count(standing.info) or 0)
        while self._is_in_use(ended):
            standing.rest(_TICK)
            is_silent = not standing.answers(_PATIENCE)
            self._count_replicas(replica_count(standing.info) or 0)
            now = time.monotonic()
            is_due = now >= dial_at and not standing.is_alone
            if not (is_silent or is_due or now < self._unsettled_at + _ALERT_SECONDS):
                continue
            dial_at = now + _DIAL_SECONDS
            try:
                fresh = self._dial()
            except Exception:
                continue
            if (fresh.is_primary and fresh.server != standing.server) or (is_silent and not standing.answers(_TICK)):
                return fresh
            fresh.close()
        return None

    def _dial(self) -> _Probe:
        probe = _Probe(self._lookout(_PATIENCE))
        if not probe.answers(_PATIENCE):
            probe.close()
            raise redis.TimeoutError
        return probe
