"""Every override or use of a part of redis-py that it does not document."""

from collections.abc import Mapping
from typing import Any

import hiredis
import redis
from redis.sentinel import Sentinel


class Pool(redis.BlockingConnectionPool):
    def ensure_connection(self, connection: redis.Connection) -> None:
        """redis-py also probes the socket before each command. The client's retry covers a stale one."""
        connection.connect()


def bare_command(pool: redis.ConnectionPool, words: tuple[str | bytes, ...]) -> Any:
    """Nearly every command is a script, whose text and reply need none of redis-py's conversions or metrics."""
    packed = [hiredis.pack_command(words)]  # type: ignore[arg-type]

    def exchange() -> Any:
        connection.send_packed_command(packed)
        return connection.read_response()

    connection = pool.get_connection()
    try:
        return connection.retry.call_with_retry(exchange, lambda error: connection.disconnect())
    finally:
        pool.release(connection)


def offer_password(manager: Sentinel, account: Mapping[str, Any]) -> None:
    """Sentinels may ask for their master's password, or for none. Both are tried, and what works is kept."""
    if account.get("password"):
        options = {**manager.sentinel_kwargs, "username": account.get("username"), "password": account["password"]}
        places = [sentinel.get_connection_kwargs() for sentinel in manager.sentinels]
        manager.sentinels += [redis.Redis(place["host"], place["port"], **options) for place in places]
