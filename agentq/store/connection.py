"""Opens Redis from the settings."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import redis
from redis.backoff import NoBackoff
from redis.connection import AbstractConnection
from redis.exceptions import MasterDownError, NoScriptError
from redis.retry import Retry

from agentq.core import redis_url
from agentq.core.limits import PastLimit
from agentq.errors import Unavailable
from agentq.settings import Settings
from agentq.store.bundling import program
from agentq.store.failover.one_address import OneAddress
from agentq.store.failover.primary import Primary
from agentq.store.failover.replicas import answering_count, replica_count
from agentq.store.failover.sentinels import NoPrimary, Sentinels
from agentq.store.patches import Demoted, Pool, converse, packed, pipelined

RedisClient = redis.Redis

_CONFIRM_SECONDS = 2
# Longer than a primary takes to see that a replica has hung up.
_SPARE_SECONDS = 0.1
# The lowest that Redis's limits on a request can be set.
_ALWAYS_TAKEN = 1024 * 1024
# Nearly all writes are scripts. These are the rest.
_PLAIN_WRITES = {"HSET", "HDEL", "SET", "DEL"}

# A full Redis refuses writes until it is given room.
_OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.OutOfMemoryError, MasterDownError)
# These refusals pass too, but have no class: a full disk, too few replicas, and another client's long script.
_PASSING = re.compile(r"(?:^|caused error: )(?:MISCONF|NOREPLICAS|BUSY) ")
_HUNG_UP = re.compile("closed by server|reset by peer|Broken pipe|invalid bulk length|EOF occurred")

_primaries: WeakValueDictionary[tuple[str, str], Primary] = WeakValueDictionary()


class Unconfirmed(redis.TimeoutError):
    """The primary took a write, and too few replicas have it."""


class Link:
    """Commands that raise `Unavailable` during an outage. A write returns once `redis_replicas` replicas have it."""

    def __init__(self, settings: Settings, connections: int) -> None:
        self._settings = settings
        self._primary = primary_of(settings)
        self.redis = connect(settings, connections)
        self._replicas = settings.redis_replicas
        # WAIT covers only what its own connection has written, and a write that is repeated changes nothing.
        # A message is replicated as a write is, so it stands for all that came before it.
        self._marker = packed("PUBLISH", f"{settings.namespace}:replicas", "")

    def close(self) -> None:
        self.redis.close()
        self.redis.connection_pool.disconnect()

    def command(self, words: Sequence[Any]) -> Any:
        with reaching(self._settings):
            if self._replicas and words[0] in _PLAIN_WRITES:
                return self._confirmed(packed(*words))
            return self.redis.execute_command(*words)

    def transaction(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        """It waits for no replica, so it is for reading, and for what a worker would write again."""
        with reaching(self._settings), self.redis.pipeline() as pipeline:
            for words in commands:
                pipeline.execute_command(*words)
            return pipeline.execute()

    def evaluate(self, arguments: Sequence[str | bytes], writes: bool) -> Any:
        send = self._confirmed if writes and self._replicas else self._unconfirmed
        with reaching(self._settings):
            try:
                return self._send_whole(send, packed(b"EVALSHA", program().sha, b"0", *arguments))
            except NoScriptError:
                return self._send_whole(send, packed(b"EVAL", program().source, b"0", *arguments))

    def _send_whole(self, send: Callable[[bytes], Any], command: bytes) -> Any:
        """Redis hangs up on a request that is too large. Unlike in an outage, it goes on answering small ones."""
        generation = self._primary.generation
        for _ in range(3):
            try:
                return send(command)
            except (redis.ConnectionError, redis.ResponseError) as error:
                if len(command) <= _ALWAYS_TAKEN or not _HUNG_UP.search(str(error)):
                    raise
                self.redis.ping()
                if self._primary.generation != generation:  # It was a failover.
                    raise
        raise PastLimit(
            f"Redis hangs up on a request of {len(command):,} bytes. "
            "Raise its proto-max-bulk-len and client-query-buffer-limit, or store less at once.",
            "",
        )

    def _unconfirmed(self, command: bytes) -> Any:
        return pipelined(self.redis.connection_pool, [command])[0]

    def _confirmed(self, command: bytes) -> Any:
        def exchange(connection: AbstractConnection) -> Any:
            connection.connect()
            generation = self._primary.generation
            (reply, _, copies), info = _wait(connection, [command, self._marker], self._replicas, _CONFIRM_SECONDS)
            self._primary.vouch(generation, replica_count(info))
            if copies < self._replicas:
                raise Unconfirmed(
                    f"{copies} of {self._replicas} replicas confirmed a write within {_CONFIRM_SECONDS} s"
                )
            # A spare that lacks the write may have been promoted this instant, and the primary may still list it.
            if copies < (answering := answering_count(info)):
                _, info = _wait(connection, [], answering, _SPARE_SECONDS)
                self._primary.vouch(generation, replica_count(info))
            return reply

        return converse(self.redis.connection_pool, exchange)


def _wait(
    connection: AbstractConnection, commands: list[bytes], replicas: int, seconds: float
) -> tuple[list[Any], bytes]:
    """Gives the replies to the commands and to WAIT, and then that to INFO, in one round trip."""
    commands = [*commands, packed("WAIT", replicas, round(seconds * 1000))]
    connection.send_packed_command([b"".join([*commands, packed("INFO", "replication")])])
    try:
        replies = [connection.read_response() for _ in commands]
    except redis.ResponseError:
        connection.disconnect()  # The other replies are still to come.
        raise
    try:
        return replies, connection.read_response()
    except redis.ResponseError:  # INFO may be forbidden.
        return replies, b""


def primary_of(settings: Settings) -> Primary:
    """All of a process's connections to one Redis share it."""
    key = (settings.redis_url, settings.redis_sentinel_master)
    if primary := _primaries.get(key):
        return primary
    url = redis_url.parse(settings.redis_url)
    return _primaries.setdefault(key, Sentinels(url, key[1]) if url.by_sentinel else OneAddress(url))


def connect(settings: Settings, connections: int = 16) -> RedisClient:
    """A client whose callers wait for a free connection. Its one retry replaces a connection that went stale."""
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    options = primary_of(settings).connection_options()
    pool = Pool(max_connections=connections, retry=retry, **options)  # type: ignore[no-untyped-call]
    return redis.Redis.from_pool(pool)


def address(settings: Settings) -> str:
    """Where Redis is, without the password."""
    return str(redis_url.parse(settings.redis_url))


@contextmanager
def reaching(settings: Settings) -> Iterator[None]:
    """Turns an outage into `Unavailable`."""
    try:
        yield
    except redis.RedisError as error:
        if not isinstance(error, _OUTAGES) and not _PASSING.search(str(error)):
            raise
        cause = settings.redact(str(error)).rstrip(".")
        advice = _advice(error, redis_url.parse(settings.redis_url))
        raise Unavailable(f"Redis at {address(settings)} is not available: {cause}. {advice}") from None


def _advice(error: redis.RedisError, url: redis_url.RedisUrl) -> str:
    if isinstance(error, redis.AuthenticationError):
        return "Check the user and the password in its URL, which is usually AGENTQ_REDIS_URL."
    if isinstance(error, NoPrimary):
        return "Check AGENTQ_REDIS_URL and AGENTQ_REDIS_SENTINEL_MASTER."
    if isinstance(error, Demoted):
        return "Unless a failover is under way, put the primary's address in AGENTQ_REDIS_URL."
    if isinstance(error, Unconfirmed):
        return "Runs go on once enough replicas are in step, or with a lower AGENTQ_REDIS_REPLICAS."
    if isinstance(error, redis.OutOfMemoryError):
        return "Raise its maxmemory, or keep runs for less time."
    if isinstance(error, redis.ResponseError):
        return "Runs go on once it takes writes again."
    if re.search("(Hostname|IP address) mismatch", str(error)):
        return "Use a name that its certificate has, or add ssl_check_hostname=false to AGENTQ_REDIS_URL."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "If a private authority signed its certificate, add ?ssl_ca_certs=FILE to AGENTQ_REDIS_URL."
    if "CERTIFICATE_REQUIRED" in str(error):
        return "It asks for a client's certificate, so add ssl_certfile=FILE and ssl_keyfile=FILE to AGENTQ_REDIS_URL."
    if url.tls and isinstance(error.__cause__, FileNotFoundError | PermissionError):
        return "Check the files that the ssl_ options of AGENTQ_REDIS_URL name."
    if url.tls and re.search("WRONG_VERSION|Timeout connecting", str(error)):
        return "Check that it is up and that its port takes TLS, for which AGENTQ_REDIS_URL asks."
    if not url.tls and "reset by peer" in str(error):
        return "If its port takes only TLS, begin AGENTQ_REDIS_URL with rediss://."
    return "Start it, set AGENTQ_REDIS_URL, or run `agentq dev` in this folder for a private one."
