import pytest
from celery.events.dispatcher import EventDispatcher

from agentq.celery.patches.task_events import Dispatcher, TaskEvents
from tests.celery.patches.library import assert_overrides, stock_app
from tests.support.waiting import until


class Producer:
    def __init__(self):
        self.messages = []

    def publish(self, body, **unused):
        self.messages.append([event["type"] for event in body] if isinstance(body, list) else body["type"])


@pytest.fixture
def app():
    app = stock_app()
    app.events = TaskEvents(app)
    return app


def of_a_worker(kind, app):
    """With the arguments that Celery's consumer gives it."""
    dispatcher = kind(app.connection(), app=app, buffer_group=["task"], on_send_buffered=lambda: dispatcher.flush())
    dispatcher.producer = Producer()
    return dispatcher


def test_celery_still_calls_what_the_dispatcher_overrides(app):
    assert_overrides(Dispatcher, publish="type fields producer blind Event kwargs", close="")
    assert issubclass(app.events.Dispatcher, Dispatcher)


def test_celery_sends_each_event_alone(app):
    worker = of_a_worker(EventDispatcher, app)

    worker.send("task-started")
    worker.publish("task-sent", {}, worker.producer)

    assert worker.producer.messages == [["task-started"], "task-sent"]


@pytest.mark.parametrize("closed", [False, True])
def test_ours_sends_a_workers_events_together_after_a_moment_or_when_it_closes(app, closed):
    worker, sender = of_a_worker(Dispatcher, app), Dispatcher(app=app, enabled=False)
    messages = worker.producer.messages

    worker.send("task-started")
    sender.publish("task-sent", {}, Producer())
    if closed:
        worker.close()

    assert (messages if closed else until(lambda: messages)) == [["task-started", "task-sent"]]


def test_outside_a_worker_ours_sends_an_event_at_once(app):
    producer = Producer()

    Dispatcher(app=app, enabled=False).publish("task-sent", {}, producer)

    assert producer.messages == ["task-sent"]
