"""The order in which a worker takes messages of different priorities."""

from agentq.celery.patches.transport import Channel
from tests.celery.patches.library import assert_overrides
from tests.support.waiting import PATIENCE, until


def test_kombu_still_has_what_the_order_of_priorities_overrides():
    assert_overrides(Channel, priority="n", _brpop_start="timeout")


def test_beside_runs_that_never_leave_a_slot_free_a_new_run_starts_and_a_batch_has_a_small_share(fleet):
    fleet.start("tests.apps.endless", "-c", "1")
    client = fleet.client
    endless = [client.submit("circle", "for ever", tenant=tenant) for tenant in "abc"]
    until(lambda: all(run.info().steps for run in endless))

    assert client.submit("circle", "once", tenant="d").result(PATIENCE) == "once"

    before = sum(run.info().steps for run in endless)
    assert len(list(client.submit_many("circle", ["once"] * 5).results(PATIENCE))) == 5
    # The batch needed 15 tasks, and a step of the others is two.
    assert 2 * (sum(run.info().steps for run in endless) - before) > 5 * 15
    for run in endless:
        run.cancel()
