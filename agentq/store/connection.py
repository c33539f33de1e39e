"""Opens Redis from the settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.exceptions import MasterDownError, NoScriptError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from agentq.errors import Unavailable
from agentq.settings import Settings
from agentq.store.patches import Pool, bare_command, offer_password

SOCKET_SECONDS = 10

# A replica refuses writes until its client finds the new master, and a full Redis until it is given room.
_OUTAGES = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.OutOfMemoryError, MasterDownError)
# These refusals pass too, but have no class: a full disk, too few replicas, and another client's long script.
_PASSING = re.compile(r"(?:^|caused error: )(?:MISCONF|NOREPLICAS|BUSY) ")
# redis-py describes each Sentinel that failed by a thousand characters of its client's settings.
_CLIENT_REPR = re.compile(r"<redis\.client\.Redis\(.*?\)> - ")


class Link:
    """Commands that raise `Unavailable` during an outage."""

    def __init__(self, settings: Settings, connections: int) -> None:
        self._settings = settings
        self.redis = connect(settings, connections)

    def close(self) -> None:
        self.redis.close()
        self.redis.connection_pool.disconnect()

    def command(self, words: Sequence[Any]) -> Any:
        with reaching(self._settings):
            return self.redis.execute_command(*words)

    def transaction(self, commands: Sequence[Sequence[Any]]) -> list[Any]:
        with reaching(self._settings), self.redis.pipeline() as pipeline:
            for words in commands:
                pipeline.execute_command(*words)
            return pipeline.execute()

    def evaluate(self, source: str, sha: str, arguments: Sequence[str]) -> Any:
        try:
            with reaching(self._settings):
                return bare_command(self.redis.connection_pool, (b"EVALSHA", sha, b"0", *arguments))
        except NoScriptError:
            return self.command(("EVAL", source, 0, *arguments))


def connect(settings: Settings, connections: int = 16) -> redis.Redis:
    """A client whose callers wait for a free connection. Its one retry replaces a connection that went stale."""
    options: dict[str, Any] = {
        "socket_timeout": SOCKET_SECONDS,
        "socket_connect_timeout": 3,
        "socket_keepalive": True,
        "retry": Retry(NoBackoff(), 1, (redis.ConnectionError,)),
        "protocol": 2,
    }
    if not settings.redis_url.startswith("sentinel:"):
        pool = Pool.from_url(settings.redis_url, max_connections=connections, **options)
        return redis.Redis.from_pool(pool)
    places = [
        redis.connection.parse_url("redis" + url.removeprefix("sentinel")) for url in settings.redis_url.split(";")
    ]
    addresses = [(place["host"], place.get("port", 26379)) for place in places]
    account = {name: places[0][name] for name in ("username", "password", "db") if name in places[0]}
    sentinel = Sentinel(addresses, **options, **account)
    offer_password(sentinel, account)
    master: redis.Redis = sentinel.master_for(settings.redis_sentinel_master, max_connections=10_000)
    return master


def address(settings: Settings) -> str:
    """Where Redis is, without the password."""
    parts = urlsplit(settings.redis_url.split(";")[0])
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@contextmanager
def reaching(settings: Settings) -> Iterator[None]:
    """Turns an outage into `Unavailable`."""
    try:
        yield
    except redis.RedisError as error:
        if not isinstance(error, _OUTAGES) and not _PASSING.search(str(error)):
            raise
        cause = settings.redact(_CLIENT_REPR.sub("", str(error))).rstrip(".")
        raise Unavailable(f"Redis at {address(settings)} is not available: {cause}. {_advice(error)}") from None


def _advice(error: redis.RedisError) -> str:
    if isinstance(error, redis.AuthenticationError):
        return "Check the user and the password in AGENTQ_REDIS_URL."
    if isinstance(error, MasterNotFoundError):
        return "Unless a failover is under way, check AGENTQ_REDIS_URL and AGENTQ_REDIS_SENTINEL_MASTER."
    if isinstance(error, redis.OutOfMemoryError):
        return "Raise its maxmemory, or keep runs for less time."
    if isinstance(error, redis.ResponseError):
        return "Runs go on once it takes writes again."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "If a private authority signed its certificate, add ?ssl_ca_certs=FILE to AGENTQ_REDIS_URL."
    return "Start it, set AGENTQ_REDIS_URL, or run `agentq dev` in this folder for a private one."
