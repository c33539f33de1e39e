from agentq import Agent
from agentq.testing import ScriptedModel
from tests.archive.kit import leave_redis, sql
from tests.engine.test_message_batches import SETTINGS, batched, echo, is_tidy, nth_batch
from tests.support.waiting import until


def test_a_bill_that_comes_after_its_run_has_left_redis_reaches_the_archive(archiving, api, sqlite_url):
    server = api(ScriptedModel(default=echo), hold_batches=True)
    client = archiving(sqlite_url, Agent("a", model=batched(server)), **SETTINGS)
    run = client.submit("a", "q")
    batch = nth_batch(server)
    run.cancel()
    until(lambda: batch.cancelled_at)
    leave_redis(client)

    batch.end(answered=1)

    until(lambda: is_tidy(client))
    leave_redis(client)
    assert sql(client, "SELECT cost_usd FROM agentq_runs") == [(0.5,)]
    assert [row.cost_usd for row in client.usage()] == [0.5]
