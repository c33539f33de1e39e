from collections import Counter

import pytest

from tests.support.waiting import PATIENCE


@pytest.mark.parametrize("pool", ["threads", "prefork", "solo"])
def test_a_dropped_connection_is_replaced_on_every_thread_that_runs_users_code(fleet, pool):
    fleet.start("tests.apps.django_threads", "-P", pool, "-c", "1")

    assert [fleet.client.submit("queries", "go").result(PATIENCE) for _ in range(3)] == ["go"] * 3

    places = dict.fromkeys(("node", "condition", "sync_to_async", "to_thread", "hook"), 3)
    assert Counter(entry["name"] for entry in fleet.ledger.entries()) == places | {"import": 1}
