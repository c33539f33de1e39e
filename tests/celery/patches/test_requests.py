from types import SimpleNamespace

import pytest
from celery.app.trace import build_tracer
from celery.worker.request import Request

from agentq.celery.patches import requests
from tests.celery.patches.library import stock_app


def received(kind, body, details=False, **options):
    """Sends a task, and gives the record that a worker makes of it."""
    app = stock_app(task_default_queue="requests")
    app.settings = SimpleNamespace(flower_details=details)
    task = app.task(name="work", bind=True, shared=False, lazy=False)(body)
    task.apply_async(kwargs={"input": "a secret"}, task_id="id", **options)
    with app.connection() as connection, connection.SimpleQueue(app.amqp.queues["requests"]) as queue:
        message = queue.get(timeout=60)
        message.ack()
    return kind(message, app=app, headers=message.headers, task=task)


def execute(request):
    task = request.task
    tracer = build_tracer(task.name, task, app=task.app)
    embedded = request.message.decode()[2]
    return tracer(request.id, request.args, request.kwargs, request.request_dict | embedded).retval


def test_the_task_sees_the_token_that_the_main_process_drew():
    def work(task, input):
        return task.request.agentq_token

    one, two = (received(requests.LeasedRequest, work, headers={"agentq_namespace": "shop"}) for _ in range(2))

    assert execute(one) == one.token != two.token
    assert (one.namespace, one.worker_pid) == ("shop", None)


@pytest.mark.parametrize(
    ("kind", "details", "shown"),
    [(Request, False, True), (requests.DiscreetRequest, False, False), (requests.DiscreetRequest, True, True)],
)
def test_celery_shows_a_tasks_input_and_ours_does_only_when_asked(kind, details, shown):
    def work(task, input): ...

    request = received(kind, work, details)

    for text in (request.kwargsrepr, request.request_dict["kwargsrepr"], repr(request.info(safe=True))):
        assert ("a secret" in text) == shown
    assert request.kwargs == {"input": "a secret"}


@pytest.mark.parametrize("left", [False, True])
def test_celery_stores_no_result_and_sends_no_link_for_a_task_that_is_left_unfinished(left):
    seen = {}

    def work(task, input):
        task.backend.forget("id")
        seen.update(requests.links(task.request))
        if left:
            requests.leave_unfinished(task.request)

    request = received(Request, work, link=stock_app().signature("next", queue="linked"))
    execute(request)

    with request.app.connection() as connection, connection.SimpleQueue("linked") as queue:
        sent = queue.clear()
    assert (request.app.backend.get_state("id"), sent) == (("PENDING", 0) if left else ("SUCCESS", 1))
    assert [link["task"] for link in seen["callbacks"]] == ["next"]
