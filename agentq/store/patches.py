"""Every override or use of a part of redis-py that it does not document."""

from collections.abc import Callable, Sequence
from socket import socket
from typing import Any, Protocol, TypeVar

import hiredis
import redis
from redis.connection import AbstractConnection

from agentq.core.redis_url import Place

T = TypeVar("T")


class Demoted(redis.ConnectionError):
    """The server is a replica. It counts as a lost connection, because a new one may reach the primary."""


class Opener(Protocol):
    def open(self, dial: Callable[[Place | None], socket]) -> socket:
        """Calls `dial` with the primary's address, or with None if the connection's own address leads there."""


class _Following(AbstractConnection):
    """redis-py stays with a server until its socket fails, and after a failover the socket may never fail."""

    def __init__(self, *, primary: Opener, **options: Any) -> None:
        self._primary = primary
        super().__init__(**options)

    def _connect(self) -> socket:
        return self._primary.open(self._dial)

    def _dial(self, place: Place | None) -> socket:
        if place:
            self.host, self.port = place
        opened: socket = super()._connect()  # type: ignore[safe-super,no-untyped-call]
        return opened

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.ResponseError as error:
            # A command that was blocked when its server became a replica is answered with UNBLOCKED.
            if isinstance(error, redis.ReadOnlyError) or str(error).startswith("UNBLOCKED force"):
                self.disconnect()  # type: ignore[no-untyped-call]
                raise Demoted("it is a replica, and takes no writes") from None
            raise


class TcpConnection(_Following, redis.Connection):
    pass


class TlsConnection(_Following, redis.SSLConnection):
    pass


class UnixConnection(_Following, redis.UnixDomainSocketConnection):
    pass


class Pool(redis.BlockingConnectionPool):
    def ensure_connection(self, connection: redis.Connection) -> None:
        """redis-py also probes the socket before each command. The client's retry covers a stale one."""
        connection.connect()


def packed(*words: str | bytes | int) -> bytes:
    command: bytes = hiredis.pack_command(words)  # type: ignore[arg-type]
    return command


def converse(pool: redis.ConnectionPool, exchange: Callable[[AbstractConnection], T]) -> T:
    """Lends one connection, with the client's retry.

    Nearly every command is a script, whose text and reply need none of redis-py's conversions or metrics. And WAIT
    only counts for the connection that wrote.
    """
    connection = pool.get_connection()
    try:
        answer: T = connection.retry.call_with_retry(
            lambda: exchange(connection), lambda error: connection.disconnect()
        )
        return answer
    finally:
        pool.release(connection)


def pipelined(pool: redis.ConnectionPool, commands: Sequence[bytes]) -> list[Any]:
    """The replies to `packed` commands, in one round trip. Redis runs them all, even if one is refused."""

    def exchange(connection: AbstractConnection) -> list[Any]:
        connection.send_packed_command([b"".join(commands)])
        try:
            return [connection.read_response() for _ in commands]
        except redis.ResponseError:
            if len(commands) > 1:
                connection.disconnect()  # Other replies may be still to come.
            raise

    return converse(pool, exchange)
