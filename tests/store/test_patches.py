"""What store/patches.py relies on in redis-py. When one fails after an upgrade, read the library's new source."""

from contextlib import closing
from threading import current_thread
from types import SimpleNamespace

import pytest
import redis

from agentq.core.redis_url import parse
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings
from agentq.store.connection import connect
from agentq.store.patches import Demoted, TcpConnection, TlsConnection, UnixConnection, converse, packed
from tests.support.waiting import until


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
    probes, can_read = set(), redis.Connection.can_read

    def noted(*args, **options):
        probes.add(current_thread())  # The thread that watches for a failover probes its own connection.
        return can_read(*args, **options)

    monkeypatch.setattr(redis.Connection, "can_read", noted)

    client.ping()
    assert current_thread() not in probes
    with closing(redis.BlockingConnectionPool.from_url(redis_url)) as stock:
        redis.Redis(connection_pool=stock).ping()
    assert current_thread() in probes, "redis-py no longer probes, so Pool.ensure_connection can go"


def test_a_bare_command_gives_the_raw_reply_and_frees_its_connection_after_an_error(client):
    with pytest.raises(redis.exceptions.NoScriptError):
        bare_command(client.connection_pool, ("EVALSHA", "0" * 40, "0"))

    assert bare_command(client.connection_pool, ("ECHO", "é")) == "é".encode()


def test_a_bare_command_replaces_a_connection_that_went_stale(client, redis_url):
    with redis.Redis.from_url(redis_url) as admin:
        assert admin.client_kill_filter(_id=client.client_id()) == 1

    assert bare_command(client.connection_pool, ("PING",)) == b"PONG"


@pytest.mark.parametrize("kind", [TcpConnection, TlsConnection, UnixConnection])
def test_every_kind_of_connection_gets_its_socket_through_connect(kind):
    def refuse(dial):
        raise LookupError("asked")

    with pytest.raises(LookupError, match="asked"):
        kind(primary=SimpleNamespace(open=refuse)).send_command("PING")


def test_a_connection_dials_the_place_that_it_is_given_and_not_its_own(redis_url):
    url = parse(redis_url)
    primary = SimpleNamespace(open=lambda dial: dial(url.places[0]))
    connection = TcpConnection(primary=primary, host="127.0.0.1", port=1, password=url.login.password)

    connection.send_command("PING")

    assert connection.read_response() == b"PONG"
    connection.disconnect()


def test_a_server_that_becomes_a_replica_loses_its_blocked_and_its_writing_connections(tmp_path):
    with RedisServer(tmp_path) as server, connect(Settings(redis_url=server.url)) as client:
        blocked = client.connection_pool.get_connection()
        blocked.send_command("BRPOP", "queue", 0)
        until(lambda: client.info("clients")["blocked_clients"])

        client.replicaof("127.0.0.1", 1)

        with pytest.raises(Demoted):
            blocked.read_response()
        with pytest.raises(Demoted):
            client.eval("return redis.call('SET', 'key', 1)", 0)
        assert not blocked.is_connected
