import pytest
from celery.canvas import Signature

from agentq.celery.patches.signature import WakeupSignature
from tests.celery.patches.library import assert_overrides, stock_app

OPTIONS = {
    "task_id": "id",
    "queue": "signatures",
    "priority": 3,
    "root_id": "run",
    "shadow": "shop.dispatch",
    "ignore_result": True,
    "declare": (),
    "argsrepr": "()",
    "kwargsrepr": "run=run step=0",
    "headers": {"agentq_stamp": 1},
}


def wakeup(kind, app):
    return kind("agentq.dispatch", kwargs={"run": "run", "step": "0"}, options=OPTIONS, immutable=True, app=app)


def test_celery_still_calls_what_the_signature_overrides():
    assert_overrides(WakeupSignature, clone="args kwargs opts", apply_async="args kwargs route_name options")


def test_it_sends_the_message_that_celery_would():
    app = stock_app()
    with app.connection() as connection, connection.SimpleQueue(app.amqp.queues["signatures"], no_ack=True) as queue:
        for kind in (Signature, WakeupSignature):
            wakeup(kind, app).clone(group_id="group", group_index=1).apply_async()
        theirs, ours = queue.get(timeout=60), queue.get(timeout=60)

    assert ours.decode() == theirs.decode()
    assert ours.headers == theirs.headers
    assert (ours.properties["priority"], ours.delivery_info) == (theirs.properties["priority"], theirs.delivery_info)


@pytest.mark.parametrize("kind", [Signature, WakeupSignature])
def test_only_celerys_clone_makes_a_deep_copy(kind):
    original = wakeup(kind, stock_app())

    clone = original.clone(task_id="other")

    assert (clone.options["headers"] is original.options["headers"]) == (kind is WakeupSignature)
    assert (clone.id, original.id) == ("other", "id")
