"""A primary that Sentinels name.

redis-py asks one Sentinel, and only when it connects. But a planned failover leaves the old primary taking writes for
about ten seconds, only the Sentinel that leads it knows at first, and one that is cut off never does. So each is asked
all the time, by a thread of its own so that a silent one delays no other.
"""

import threading
import time
from dataclasses import dataclass

import redis
from redis.connection import AbstractConnection

from agentq.core.redis_url import Login, Place, RedisUrl
from agentq.store.failover.primary import Primary

_TICK = 0.2
_PATIENCE = 2.0
# At the start, how long the first answer waits for the others, which may know better.
_GATHER_SECONDS = 0.5
# A Sentinel that has stopped answering still outvotes those that know less, for this long.
_TRUST_SECONDS = 10
# A promotion takes about a second. One that is stuck must not keep writes from a primary that works.
_PAUSE_SECONDS = 3
_PROMOTING = ("select_slave", "send_slaveof_noone", "wait_promotion")


class NoPrimary(redis.ConnectionError):
    """No Sentinel names one."""


@dataclass(frozen=True)
class _Report:
    primary: Place
    epoch: int
    """It grows with each failover."""
    is_promoting: bool
    at: float


class Sentinels(Primary):
    def __init__(self, url: RedisUrl, name: str) -> None:
        super().__init__(url)
        self._name = name
        self._forget()

    def problems(self) -> dict[Place, str]:
        """Asks each Sentinel now, and gives what is wrong with those that name no primary."""
        found = {}
        for sentinel in self.url.places:
            try:
                self._greet(sentinel).disconnect()
            except (redis.RedisError, OSError) as error:
                found[sentinel] = _in_words(error)
        return found

    def _forget(self) -> None:
        self._reports: dict[Place, _Report] = {}
        self._failures: dict[Place, str] = {}
        self._place: Place | None = None
        self._resume_at: float | None = None
        self._began_at = time.monotonic()

    def _start_watching(self, ended: threading.Event) -> None:
        self._forget()
        for sentinel in set(self.url.places):
            threading.Thread(target=self._watch, args=(sentinel, ended), name="agentq-failover", daemon=True).start()

    def _locate(self) -> Place:
        def all_were_heard() -> bool:
            return self._reports.keys() | self._failures.keys() == set(self.url.places)

        self._changed.wait_for(all_were_heard, self._began_at + _GATHER_SECONDS - time.monotonic())
        self._changed.wait_for(lambda: self._place or all_were_heard(), 2 * _PATIENCE)
        if self._resume_at:
            self._changed.wait_for(lambda: not self._resume_at, self._resume_at - time.monotonic())
        if not self._place:
            causes = "; ".join(f"{sentinel}: {failure}" for sentinel, failure in self._failures.items())
            raise NoPrimary(f"no Sentinel names the primary {self._name!r} ({causes or 'none answers'})")
        return self._place

    def _watch(self, sentinel: Place, ended: threading.Event) -> None:
        connection = None
        while self._is_in_use(ended):
            try:
                connection = connection or self._greet(sentinel)
                self._hear(sentinel, self._ask(connection))
            except Exception as error:
                if connection:
                    connection.disconnect()
                connection = None
                with self._changed:
                    self._failures[sentinel] = _in_words(error)
                    self._changed.notify_all()
            time.sleep(_TICK)
        if connection:
            connection.disconnect()

    def _greet(self, sentinel: Place) -> AbstractConnection:
        """Unless they are given their own login, Sentinels may ask for none, for Redis's, or for its password alone."""
        url = self.url
        logins = [url.sentinel_login] if url.sentinel_login else [Login(), url.login, Login(None, url.login.password)]
        for login in dict.fromkeys(logins):
            connection = self._lookout(_PATIENCE, sentinel, login)
            try:
                self._ask(connection)
                return connection
            except redis.RedisError as error:
                connection.disconnect()
                if not isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
                    raise
        raise redis.AuthenticationError("it refuses the login, so add ?sentinel_password= to the URL, or correct it")

    def _ask(self, connection: AbstractConnection) -> _Report:
        connection.send_command("SENTINEL", "MASTERS")
        listed = ([word.decode() for word in words] for words in connection.read_response())
        states = {
            state["name"]: state for state in (dict(zip(words[::2], words[1::2], strict=True)) for words in listed)
        }
        if self._name not in states:
            raise NoPrimary(f"it watches {', '.join(map(repr, states)) or 'nothing'}")
        state = states[self._name]
        host, port, stage = state["ip"], state["port"], state.get("failover-state")
        if stage:
            # The list names the old primary until every replica follows the new one.
            connection.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)
            host, port = (word.decode() for word in connection.read_response() or (host.encode(), port.encode()))
        is_promoting = stage in _PROMOTING or (stage == "wait_start" and "force_failover" in state["flags"])
        return _Report(Place(host, int(port)), int(state["config-epoch"]), is_promoting, time.monotonic())

    def _hear(self, sentinel: Place, report: _Report) -> None:
        with self._changed:
            self._reports[sentinel] = report
            self._failures.pop(sentinel, None)
            trusted = [other for other in self._reports.values() if report.at - other.at < _TRUST_SECONDS]
            epoch = max(other.epoch for other in trusted)
            newest = [other for other in trusted if other.epoch == epoch]
            if self._place not in [other.primary for other in newest]:
                self._place = newest[0].primary
                self._cut()
            # What the old primary takes from now on would be thrown away, so writers wait for the new one.
            if not any(other.is_promoting for other in newest):
                self._resume_at = None
            elif self._resume_at is None:
                self._resume_at = time.monotonic() + _PAUSE_SECONDS
                self._cut()
            self._changed.notify_all()


def _in_words(error: Exception) -> str:
    if str(error).startswith("unknown command"):
        return "it is a Redis and not a Sentinel, whose port is usually 26379"
    return str(error).rpartition(". ")[2].rstrip(".")
