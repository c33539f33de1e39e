"""What store/patches.py relies on in redis-py. When one fails after an upgrade, read the library's new source."""

from contextlib import closing

import pytest
import redis

from agentq.settings import Settings
from agentq.store.connection import connect
from agentq.store.patches import converse, packed


def bare_command(pool, words):
    def exchange(connection):
        connection.send_packed_command([packed(*words)])
        return connection.read_response()

    return converse(pool, exchange)


@pytest.fixture
def client(redis_url):
    with connect(Settings(redis_url=redis_url), connections=1) as client:
        yield client


def test_redis_py_probes_a_socket_before_each_command_and_our_pool_does_not(client, redis_url, monkeypatch):
    probes = []
    monkeypatch.setattr(redis.Connection, "can_read", lambda *unused, **more: probes.append(1))

    client.ping()
    assert not probes
    with closing(redis.BlockingConnectionPool.from_url(redis_url)) as stock:
        redis.Redis(connection_pool=stock).ping()
    assert probes, "redis-py no longer probes, so Pool.ensure_connection can go"


def test_a_bare_command_gives_the_raw_reply_and_frees_its_connection_after_an_error(client):
    with pytest.raises(redis.exceptions.NoScriptError):
        bare_command(client.connection_pool, ("EVALSHA", "0" * 40, "0"))

    assert bare_command(client.connection_pool, ("ECHO", "é")) == "é".encode()


def test_a_bare_command_replaces_a_connection_that_went_stale(client, redis_url):
    with redis.Redis.from_url(redis_url) as admin:
        assert admin.client_kill_filter(_id=client.client_id()) == 1

    assert bare_command(client.connection_pool, ("PING",)) == b"PONG"
