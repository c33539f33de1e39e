"""Failovers of Redis, planned or not, and the setting that makes writes wait for replicas."""

import os
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentq import Client, Unavailable
from agentq.core import network
from agentq.settings import DEV_URL_FILE, Settings
from agentq.store.connection import primary_of
from agentq.store.failover.replicas import answering_count
from tests.faults.agents import answer
from tests.faults.failovers import KINDS, drill
from tests.faults.rig import logged
from tests.faults.topologies import Address, Node, Sentinel, replicated, sentinel_url
from tests.support.isolation import ROOT
from tests.support.waiting import events_of, until

# Less than a socket's time-out, which would end a wait on a silent server too. tests/bench has the figures.
SOONER_THAN_A_TIME_OUT = 9


@pytest.mark.parametrize("kind", KINDS)
def test_with_a_replica_confirming_a_failover_is_followed_and_loses_and_repeats_nothing(tmp_path, kind):
    outcome = drill(tmp_path, kind, redis_replicas=1)

    assert (outcome.lost, outcome.repeats) == (0, {})
    assert outcome.followed_after < SOONER_THAN_A_TIME_OUT


@pytest.mark.parametrize(
    ("kind", "pool"),
    [
        ("sentinel, old primary alive", "prefork"),
        ("one address, old primary alive", "threads"),
        ("one address, old primary silent", "prefork"),
    ],
)
def test_by_default_a_failover_is_followed_and_loses_only_a_moment(tmp_path, kind, pool):
    outcome = drill(tmp_path, kind, 0, "-P", pool, "-c", "3")

    assert outcome.lost_seconds < 2.5
    assert outcome.followed_after < SOONER_THAN_A_TIME_OUT


def test_connections_that_fall_silent_are_replaced_though_the_server_is_the_same(rig_on, own_servers, tmp_path):
    address = Address(own_servers, Node(own_servers, tmp_path / "redis"))
    rig = rig_on(address.url)
    rig.trap("long", "hold")
    rig.worker()
    run = rig.submit("r", ["long"], ["a", "b"])
    rig.reached("long")

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.result, SOONER_THAN_A_TIME_OUT)
        until(lambda: address.node.admin.pubsub_channels(rig.store.key("has_ended", "*")))
        address.mute()
        rig.release("long")

        assert waiting.result() == answer("long", "a", "b")
    assert rig.repeats() == {}


def test_an_address_that_moves_long_after_the_promotion_is_followed(own_servers, tmp_path):
    old, new = replicated(own_servers, tmp_path, 1)
    new.admin.replicaof("NO", "ONE")
    until(lambda: not old.replicas())
    address = Address(own_servers, old)
    store = own_servers.enter_context(Client(address.url))._core.store
    until(lambda: store.command("PING") and any(client["cmd"] == "info" for client in old.admin.client_list()))

    address.node = new

    until(lambda: store.command("INFO")["tcp_port"] == new.port, "the move", SOONER_THAN_A_TIME_OUT)


def test_a_redis_that_never_had_a_replica_gets_no_new_connections(own_servers, tmp_path):
    node = Node(own_servers, tmp_path / "redis", "--appendonly", "yes")
    store = own_servers.enter_context(Client(node.url))._core.store
    store.command("SET", "written", 1)
    until(lambda: any(client["cmd"] == "info" for client in node.admin.client_list()))
    connections = node.admin.info("stats")["total_connections_received"]

    until(lambda: any(client["cmd"] == "info" and int(client["age"]) >= 5 for client in node.admin.client_list()))

    assert node.admin.info("stats")["total_connections_received"] == connections


def test_a_server_that_is_only_slow_keeps_its_connections(own_servers, tmp_path):
    node = Node(own_servers, tmp_path / "redis", "--enable-debug-command", "yes")
    store = own_servers.enter_context(Client(node.url))._core.store
    connection = store.command("CLIENT", "ID")
    until(lambda: any(client["cmd"] == "info" for client in node.admin.client_list()))

    node.admin.execute_command("DEBUG", "SLEEP", 2.2)
    asked = node.admin.info("commandstats")["cmdstat_info"]["calls"]
    until(lambda: [client for client in node.admin.client_list() if int(client["age"]) >= 4], "time to cut it")

    assert node.admin.info("commandstats")["cmdstat_info"]["calls"] > asked + 1
    assert store.command("CLIENT", "ID") == connection


def test_sentinels_that_are_down_or_silent_delay_no_failover_and_all_may_go(own_servers, tmp_path):
    old, new = replicated(own_servers, tmp_path, 1)
    sentinel = Sentinel(own_servers, tmp_path, old, down_after=30_000)
    silent = own_servers.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = sentinel_url(silent.getsockname()[1], network.free_port(), sentinel.port)
    store = own_servers.enter_context(Client(url))._core.store
    assert store.command("INFO")["tcp_port"] == old.port

    sentinel.admin.execute_command("SENTINEL", "FAILOVER", "mymaster")
    until(lambda: store.command("INFO")["tcp_port"] == new.port, "the move", SOONER_THAN_A_TIME_OUT)
    sentinel.process.kill()

    # A subscription takes a new connection.
    with store.redis.pubsub() as listener:
        listener.subscribe("still")
        until(lambda: new.admin.pubsub_channels("still"))


def test_a_promotion_that_is_stuck_keeps_writes_from_the_working_primary_only_briefly(own_servers, tmp_path):
    old, replica = replicated(own_servers, tmp_path, 1)
    replica.admin.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")
    sentinel = Sentinel(own_servers, tmp_path, old, down_after=30_000)
    client = own_servers.enter_context(Client(sentinel_url(sentinel.port)))
    store, primary = client._core.store, primary_of(client._core.settings)
    store.command("PING")
    generation = primary.generation

    sentinel.admin.execute_command("SENTINEL", "FAILOVER", "mymaster")
    until(lambda: primary.generation > generation, "the pause")
    store.command("SET", "written", 1)

    assert old.admin.exists("written")
    assert sentinel.admin.sentinel_master("mymaster", return_responses=True)["failover-state"] == "wait_promotion"


def test_while_no_replica_confirms_nothing_is_accepted_or_committed_and_all_goes_on_after(
    rig_on, own_servers, tmp_path
):
    primary, replica = replicated(own_servers, tmp_path, 1)
    rig = rig_on(primary.url)
    rig.configure(redis_replicas=1, lease_seconds=6)
    client = own_servers.enter_context(Client(primary.url, namespace=rig.namespace, redis_replicas=1))
    rig.trap("a", "hold")
    worker, run = rig.worker(), rig.submit("r", ["a"], ["b"])
    rig.reached("a")
    later = client.submit("parallel", "", start_at=3600)

    def submit():
        with Client(primary.url, namespace=rig.namespace, redis_replicas=1) as another:
            return another.submit("parallel", "", start_at=3600, idempotency_key="once")

    replica.process.send_signal(signal.SIGSTOP)
    rig.release("a")
    # The second submit finds its run stored and its connection writes nothing. It is no safer for that.
    for write in (submit, submit, later.cancel):
        with pytest.raises(Unavailable, match=r"0 of 1 replicas confirmed.*AGENTQ_REDIS_REPLICAS"):
            write()
    logged(worker, "replicas confirmed")
    assert run.id in {listed.id for listed in client.runs().runs}
    assert rig.ledger.count("b") == 0
    replica.process.send_signal(signal.SIGCONT)

    assert run.result(60) == answer("a", "b")
    assert replica.admin.exists(rig.store.key("run", submit().id))
    assert rig.repeats() == {} and events_of(run, "step_retried") == []


def test_a_write_outlives_a_promotion_that_the_old_primary_has_not_heard_of(own_servers, tmp_path, monkeypatch):
    monkeypatch.setattr("agentq.store.connection._SPARE_SECONDS", 3)  # The test is slower than a network.
    old, staying = replicated(own_servers, tmp_path, 1)
    link, address = Address(own_servers, old), Address(own_servers, old)
    new = Node(own_servers, tmp_path / "new", "--replicaof", "127.0.0.1", str(link.port))
    store = own_servers.enter_context(Client(address.url, redis_replicas=1))._core.store
    until(lambda: store.command("SET", "early", 1) and old.admin.wait(2, 100) == 2)
    of_the_new = max(int(client["id"]) for client in old.admin.client_list("replica"))

    link.mute()
    new.admin.replicaof("NO", "ONE")
    with ThreadPoolExecutor() as pool:
        pool.submit(store.command, "SET", "late", 1)
        until(lambda: staying.admin.exists("late"))
        old.admin.client_kill_filter(_id=of_the_new)
        address.node = new

    assert new.admin.exists("late")


def test_a_frozen_spare_replica_refuses_no_write_and_is_soon_not_waited_for(own_servers, tmp_path):
    primary, _, spare = replicated(own_servers, tmp_path, 2)
    store = own_servers.enter_context(Client(primary.url, redis_replicas=1))._core.store

    def waits_of_a_write():
        primary.admin.config_resetstat()
        store.command("SET", "written", 1)
        return primary.admin.info("commandstats")["cmdstat_wait"]["calls"]

    spare.process.send_signal(signal.SIGSTOP)

    until(lambda: waits_of_a_write() == 1, "the spare being passed over", SOONER_THAN_A_TIME_OUT)
    assert primary.replicas() == 2


@pytest.mark.parametrize(
    ("spare", "answering"),
    [
        ("slave1:ip=10.0.0.3,port=6379,state=online,offset=90,lag=2", 2),
        ("slave1:ip=10.0.0.3,port=6379,state=online,offset=90,lag=12", 1),
        ("slave1:ip=10.0.0.3,port=6379,state=wait_bgsave,offset=0,lag=0", 1),
        ("", 2),
    ],
    ids=["idle", "frozen", "loading", "hanging up"],
)
def test_a_spare_is_waited_for_unless_the_primary_lists_it_as_silent(spare, answering):
    lines = ["connected_slaves:2", "slave0:ip=10.0.0.2,port=6379,state=online,offset=99,lag=0,io-thread=0", spare]

    assert answering_count("\r\n".join(lines).encode()) == answering


def test_the_private_redis_of_agentq_dev_is_asked_for_no_replica(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DEV_URL_FILE.parent.mkdir()
    DEV_URL_FILE.write_text("redis://127.0.0.1:1/0\n")

    assert Settings(redis_replicas=1).redis_replicas == 0
    assert Settings(redis_replicas=1, redis_url="redis://127.0.0.1:2/0").redis_replicas == 1


def test_clients_share_one_watcher_which_ends_with_their_last_connection(own_servers, tmp_path):
    node, before = Node(own_servers, tmp_path / "redis"), set(threading.enumerate())

    with Client(node.url) as first, Client(node.url) as second:
        assert first.agents() == second.agents()
        (watcher,) = set(threading.enumerate()) - before

    until(lambda: not watcher.is_alive() and len(node.admin.client_list()) == 1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_cuts_none_of_its_parents_sockets(own_servers, tmp_path):
    client = own_servers.enter_context(Client(Node(own_servers, tmp_path / "redis").url))
    connection = client._core.store.command("CLIENT", "ID")

    if not (child := os.fork()):
        primary_of(client._core.settings)._cut()
        os._exit(0)
    os.waitpid(child, 0)

    assert client._core.store.command("CLIENT", "ID") == connection


def test_a_sentinel_user_with_only_the_documented_commands_follows_a_failover(own_servers, tmp_path):
    rules = re.search(r"On a Sentinel, agentq needs `(.*?)`", (ROOT / "docs/how-to/redis.md").read_text())[1]
    old, new = replicated(own_servers, tmp_path, 1)
    sentinel = Sentinel(own_servers, tmp_path, old, password="admin-secret", down_after=30_000)
    sentinel.admin.execute_command("ACL", "SETUSER", "asker", "on", ">its-secret", *rules.split())
    url = sentinel_url(sentinel.port, query="?sentinel_username=asker&sentinel_password=its-secret")
    store = own_servers.enter_context(Client(url))._core.store
    assert store.command("INFO")["tcp_port"] == old.port

    sentinel.admin.execute_command("SENTINEL", "FAILOVER", "mymaster")

    until(lambda: store.command("INFO")["tcp_port"] == new.port, "the move", SOONER_THAN_A_TIME_OUT)
    assert sentinel.admin.execute_command("ACL", "LOG") == []
