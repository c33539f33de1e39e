"""Version 0.1 knows no batch records, no batch webhooks and no budget that fails."""

from agentq import Budget
from tests.client.test_operating_batches import finished, hook, receiver  # noqa: F401
from tests.compat.test_roll_out import old, run_old_client  # noqa: F401
from tests.engine.test_webhooks import SECRET
from tests.support.waiting import events_of, until

OLD_BATCH = 'import agentq; print(agentq.Client().submit_many("chat", ["Go."] * 2, tenant="old").id)'


def test_what_old_workers_cannot_do_for_a_batch_waits_for_a_new_one(fleet, old, hook):  # noqa: F811
    webhooks = {"AGENTQ_WEBHOOK_HOSTS": hook.host, "AGENTQ_WEBHOOK_SECRET": SECRET}
    (worker,) = fleet.start("crowd", environment=old | webhooks)
    client = fleet.client
    cancelled = client.submit_many("chat", ["Go."], start_at=3600, webhook=hook.url)
    cancelled.cancel()
    until(lambda: events_of(cancelled.run("0"), "step_retried"), "the old worker leaving the batch's notice")
    spent = client.submit_many("chat", ["Go."] * 3, budget=Budget(tokens=1, when_spent="fail"))
    theirs = client.batch(*run_old_client(fleet, old, OLD_BATCH))
    finished(theirs)
    assert (theirs.info().tenant, theirs.info().model_calls) == ("old", 2)

    worker.kill()
    fleet.start("tests.compat.crowd", environment=webhooks)

    assert [told["id"] for told in hook.told("batch.finished")] == [cancelled.id]
    assert {event["type"] for event in hook.verified(0)} == {"run.cancelled", "batch.finished"}
    finished(spent)
    assert spent.errors() == {"budget_spent": 2}
