import json
from types import SimpleNamespace

import pytest
from celery.concurrency.thread import TaskPool
from celery.worker import consumer

from agentq.celery.patches.consumer import Consumer
from tests.celery.patches.library import assert_overrides, stock_app


@pytest.fixture
def message():
    with stock_app().connection() as connection, connection.SimpleQueue("odd") as queue:
        queue.put({"not": "a task"})
        message = queue.get(timeout=60)
        message.channel.kept = []
        message.channel.set_aside = lambda text, problem: message.channel.kept.append(json.loads(text))
        yield message


def test_celery_still_calls_what_the_consumer_overrides():
    assert_overrides(
        Consumer,
        on_decode_error="message exc",
        on_unknown_message="body message",
        on_invalid_task="body message exc",
        cancel_active_requests="",
    )


def test_celery_drops_a_message_that_it_cannot_decode(message):
    consumer.Consumer.on_decode_error(SimpleNamespace(), message, ValueError())

    assert (message.acknowledged, message.channel.kept) == (True, [])


def test_ours_keeps_it_as_it_was_in_the_queue(message):
    Consumer.on_decode_error(SimpleNamespace(), message, ValueError())

    (kept,) = message.channel.kept
    assert message.acknowledged
    assert message.channel.Message(kept, channel=message.channel).decode() == {"not": "a task"}


def test_celery_cannot_cancel_a_task_on_threads():
    with pytest.raises(NotImplementedError):
        TaskPool(1, app=stock_app()).terminate_job(1)
