"""What the overrides of pools, acknowledgements, the backend and the transport rely on in Celery and kombu.

When one of these fails after an upgrade, read the override that it names beside the library's new source.
"""

import base64
import inspect
import itertools
import json
import uuid
from contextlib import closing

import pytest
import redis
from celery import Celery
from celery.app.amqp import AMQP
from celery.app.task import Context
from celery.backends.redis import RedisBackend
from flower.api.tasks import GetQueueLengths
from flower.utils import search
from flower.views.broker import BrokerView
from kombu import Connection, Queue, pools
from kombu.connection import ConnectionPool
from kombu.transport import redis as stock

from agentq.celery.broker import Broker
from agentq.celery.patches import transport
from agentq.celery.patches.backend import Backend
from agentq.celery.patches.signature import WakeupSignature
from agentq.settings import Settings
from agentq.store.records import Wakeup
from tests.support.waiting import until


@pytest.fixture
def broker(redis_url):
    broker = Broker(Settings(redis_url=redis_url, namespace=f"t{uuid.uuid4().hex}"))
    yield broker
    broker.disconnect()


@pytest.fixture
def queue(broker):
    return broker.settings.namespace


@pytest.fixture
def admin(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        yield client


@pytest.mark.parametrize(
    ("owner", "name", "parameters"),
    [
        (Celery, "_ensure_after_fork", []),
        (Celery, "_get_backend", []),
        (Connection, "_info", ["resolve"]),
        (ConnectionPool, "new", []),
        (stock.Channel, "_connparams", ["asynchronous"]),
        (stock.Channel, "_create_client", ["asynchronous"]),
        (stock.Channel, "_brpop_read", ["options"]),
        (stock.Channel, "_basic_cancel", ["consumer_tag"]),
        (stock.Channel, "_on_connection_disconnect", ["connection"]),
        (stock.Channel, "_size", ["queue"]),
        (stock.QoS, "append", ["message", "delivery_tag"]),
        (stock.QoS, "ack", ["delivery_tag"]),
        (stock.QoS, "reject", ["delivery_tag", "requeue"]),
        (RedisBackend, "on_task_call", ["producer", "task_id"]),
        (RedisBackend, "add_pending_result", ["result", "weak", "start_drainer"]),
        (RedisBackend, "on_chord_part_return", ["request", "state", "result", "propagate", "kwargs"]),
        (RedisBackend, "set_chord_size", ["group_id", "chord_size"]),
    ],
)
def test_each_method_that_is_overridden_or_called_keeps_its_parameters(owner, name, parameters):
    assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == parameters


def test_celery_still_shares_its_pools_with_the_whole_process():
    """Once it does not, pools.py can go."""
    assert "pools.set_limit" in inspect.getsource(Celery.pool.fget)
    assert "pools.producers" in inspect.getsource(AMQP.producer_pool.fget)


def test_the_pools_are_the_apps_own_and_celery_drops_them_after_a_fork(broker):
    limit, before = pools.get_limit(), (broker.pool, broker.producer_pool)

    broker._after_fork()

    assert broker.pool is not before[0] and broker.producer_pool is not before[1]
    assert pools.get_limit() == limit and broker.pool not in pools.connections.values()


def test_a_sender_from_the_pool_uses_our_channel_and_one_client(broker):
    with broker.producer_or_acquire() as producer:
        channel = producer.connection.default_channel

        assert isinstance(channel, transport.Channel)
        with channel.conn_or_acquire() as first, channel.conn_or_acquire() as second:
            assert first is second


def test_a_hosts_celery_variables_move_neither_the_broker_nor_the_backend(redis_url, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", "redis://127.0.0.1:1")
    broker = Broker(Settings(redis_url=redis_url))

    assert isinstance(broker.backend, Backend) and broker.backend.client.ping()
    for connect in (broker.connection_for_read, broker.connection_for_write):
        with connect() as connection:
            assert connection.default_channel.client.ping()


def test_a_channel_can_make_a_pool_after_kombu_has_forgotten_its_address(broker):
    with broker.connection_for_read() as connection:
        channel = connection.channel()
        connection.collect()

        with closing(channel.pool), channel.conn_or_acquire() as client:
            assert client.ping()


@pytest.mark.parametrize(("headers", "copied"), [({"agentq_stamp": 1}, False), ({}, True)])
def test_only_another_apps_message_is_copied_to_redis_and_either_can_be_put_back(broker, queue, admin, headers, copied):
    with broker.connection_for_read() as connection:
        channel = connection.default_channel
        connection.Producer().publish({}, routing_key=queue, headers=headers)

        message = channel.basic_get(queue)
        assert admin.hexists("unacked", message.delivery_tag) == copied
        message.requeue()
        again = channel.basic_get(queue)
        again.ack()

    assert again.delivery_tag == message.delivery_tag
    assert not admin.hexists("unacked", message.delivery_tag) and not admin.exists(queue)


def test_a_message_that_kombu_cannot_read_is_set_aside(broker, queue, admin):
    admin.lpush(queue, "not JSON")
    with broker.connection_for_read() as connection, connection.Consumer([Queue(queue)], on_message=print):
        connection.drain_events(timeout=30)

    assert admin.lrange(f"{queue}:malformed", 0, -1) == [b"not JSON"]


def test_what_a_last_pop_brings_after_its_consumer_was_cancelled_goes_back_at_once(broker, queue, admin):
    broker.conf.broker_transport_options["polling_interval"] = 8
    with broker.connection_for_read() as connection:
        with connection.Consumer([Queue(queue)], on_message=print):
            with pytest.raises(TimeoutError):
                connection.drain_events(timeout=0.01)
            connection.Producer().publish({}, routing_key=queue)
            until(lambda: not admin.exists(queue), "the pop taking the message")

        assert admin.llen(queue) == 1


def test_a_chord_of_wakeups_is_sent_whole_and_subscribes_to_no_result(broker, queue, admin):
    def wakeup(step, kind, body=None):
        return Wakeup(run=queue, step=step, kind=kind, name="a.b", queue=queue, priority=0, stamp=1, body=body)

    body = wakeup("0", "dispatch")
    subscriptions = admin.pubsub_channels("celery-task-meta-*")

    broker.send_wakeups(queue, [wakeup(step, "tool", body) for step in "12"])

    bodies = [json.loads(message)["headers"]["group"] for message in admin.lrange(queue, 0, -1)]
    assert len(bodies) == 2 and bodies[0] == bodies[1] is not None
    assert set(admin.pubsub_channels("celery-task-meta-*")) <= set(subscriptions)


@pytest.mark.parametrize("counters", list(itertools.product([Backend, RedisBackend], repeat=2)))
def test_a_chords_body_is_sent_once_whether_we_or_celery_count_each_part(broker, queue, admin, counters):
    def wakeup(step, kind, body=None):
        return Wakeup(run=queue, step=step, kind=kind, name="a.b", queue=queue, priority=0, stamp=1, body=body)

    def end(counter, message):
        canvas = json.loads(base64.b64decode(message["body"]))[2]
        request = Context(message["headers"], chord=WakeupSignature(canvas["chord"], app=broker))
        counter.on_chord_part_return(broker.backend, request, "SUCCESS", None)
        return [json.loads(sent)["headers"]["task"] for sent in admin.lrange(queue, 0, -1)]

    broker.send_wakeups(queue, [wakeup(step, "tool", wakeup("0", "dispatch")) for step in "12"])
    first, second = map(json.loads, admin.rpop(queue, 2))

    assert end(counters[0], first) == end(counters[1], first) == []
    assert end(counters[1], second) == end(counters[0], second) == ["agentq.dispatch"]
    assert [admin.get(key) for key in admin.scan_iter(f"*{first['headers']['group']}*")] == [b"done"]


def test_a_channel_hears_when_the_connection_that_it_polls_is_dropped(broker, queue):
    with broker.connection_for_read() as connection, connection.Consumer([Queue(queue)], on_message=print):
        channel = connection.default_channel
        with pytest.raises(TimeoutError):
            connection.drain_events(timeout=0.01)
        assert channel._in_poll

        channel.client.connection.disconnect()

        assert not channel._in_poll


def test_flower_still_reads_keyword_arguments_for_its_search_in_kwargs_pairs():
    """tests/browser/test_viewer.py has the search itself."""
    assert "_kwargs_pairs(" in inspect.getsource(search.SearchDocument.from_task)


def test_flower_still_builds_its_queue_view_in_get_broker():
    """tests/faults/test_setups.py has the view itself."""
    for handler in (BrokerView, GetQueueLengths):
        assert "self.get_broker()" in inspect.getsource(handler) and ".queues(" in inspect.getsource(handler)


def test_wakeups_whose_connection_is_lost_under_them_are_sent_once_more(broker, queue, admin, monkeypatch):
    send, failures = redis.Connection.send_packed_command, [redis.ConnectionError()]

    def lose_the_first(connection, command, *more, **options):
        if failures and queue.encode() in bytes(command[0]):
            raise failures.pop()
        return send(connection, command, *more, **options)

    monkeypatch.setattr(redis.Connection, "send_packed_command", lose_the_first)

    broker.send_wakeups(queue, [Wakeup(run=queue, step="0", kind="tool", name="a", queue=queue, priority=0, stamp=1)])

    assert not failures and admin.llen(queue) == 1


@pytest.mark.parametrize("priority", [0, 3, 6])
def test_the_outbox_writes_a_message_and_its_event_as_kombu_does(broker, queue, admin, priority):
    wakeup = Wakeup(run=queue, step="0", kind="tool", name="é", queue=queue, priority=priority, stamp=1, first=True)

    def sent(events):
        """Where the message and the event went, and what they hold besides what differs each time."""
        (lane,) = admin.keys(f"{queue}*")
        heard = until(lambda: (heard := events.get_message()) and is_ours(heard) and heard, "the event")
        message, event = json.loads(admin.rpop(lane)), json.loads(heard["data"])
        message["body"] = body_of(message)
        event["body"] = body_of(event) | {"timestamp": 0, "clock": 0}
        for each in (message, event):
            each["properties"]["delivery_tag"] = type(each["properties"]["delivery_tag"])
        return lane, message, heard["channel"], event

    def body_of(message):
        return json.loads(base64.b64decode(message["body"]))

    def is_ours(heard):
        return heard["type"] == "pmessage" and queue in str(body_of(json.loads(heard["data"])))

    with admin.pubsub() as events:
        events.psubscribe("*celeryev/*")
        until(events.get_message, "the subscription")
        broker._signature(queue, wakeup).apply_async()
        theirs = sent(events)
        broker.send_wakeups(queue, [wakeup])

        assert sent(events) == theirs
