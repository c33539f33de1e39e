import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentq import Client, Unavailable
from agentq.operations import doctor, metrics
from agentq.store import catalogue
from tests.archive.kit import is_in_redis, leave_redis, settle, sql, store_of
from tests.support.postgres import PASSWORD
from tests.support.runs import echoing, keys_of
from tests.support.waiting import PATIENCE, until

APP = "tests.archive.app"


def figures(client):
    families = text_string_to_metric_families(metrics.render(store_of(client)).decode())
    return {sample.name: sample.value for family in families for sample in family.samples if "archive" in sample.name}


def findings(client):
    return [finding for finding in doctor.examine(client._core.settings) if finding.name == "archive"]


def expiring_keys(client, id):
    store = store_of(client)
    return [key for key in keys_of(client) if id in key and store.redis.pttl(store.key("named", key)) != -1]


def test_a_database_that_is_killed_delays_archiving_shows_and_stops_no_run(archiving, postgres):
    client = archiving(postgres.new_database(), echoing(), run_retention_seconds=0.001, thread_retention_seconds=0.001)
    old = client.submit("echo", "x", thread="old", idempotency_key="k")
    old.result(PATIENCE)
    leave_redis(client)
    assert [finding.level for finding in findings(client)] == ["ok"]

    postgres.kill()
    try:
        runs = [client.submit("echo", f"{number}", thread="new" if number % 2 else None) for number in range(6)]
        batch = client.submit_many("echo", ["a", "b"])
        assert [run.result(PATIENCE) for run in runs] == list("012345")
        assert len(list(batch.results(PATIENCE))) == 2
        assert client.submit("echo", "x", thread="old", idempotency_key="k").id == old.id
        until(lambda: figures(client)["agentq_archive_failures_total"] > 8, "a second try")

        assert figures(client)["agentq_archive_pending"] == 8
        assert [key for id in (runs[0].id, runs[1].id, "thread.", batch.id) for key in expiring_keys(client, id)] == []
        assert runs[0].export()["events"][-1]["type"] == "run_ended"
        (finding,) = findings(client)
        assert (finding.level, "8 ended runs wait" in finding.detail, PASSWORD in str(finding)) == (
            "error",
            True,
            False,
        )
        for needs_it in (old.info, client.runs, client.usage, lambda: client.submit("echo", "y", thread="old")):
            with pytest.raises(Unavailable, match="The archive at postgresql://agentq:"):
                needs_it()
        with pytest.raises(TimeoutError, match="The archive at"):
            old.result(0.01)
        with pytest.raises(Unavailable):
            client.erase(thread="new")
    finally:
        postgres.start()

    settle(client)
    assert sql(client, "SELECT count(*), count(DISTINCT run_id) FROM agentq_runs") == [(9, 9)]
    assert figures(client)["agentq_archive_pending"] == 0


def test_a_database_that_hangs_is_given_up_on_and_stops_no_run(archiving, postgres, monkeypatch):
    monkeypatch.setattr("agentq.archive.database._ANSWER_SECONDS", 2)
    monkeypatch.setattr("agentq.archive.database._REST_SECONDS", 1)
    client = archiving(postgres.new_database(), echoing())
    client.runs()

    postgres.freeze()
    try:
        with pytest.raises(Unavailable) as first:
            client.runs()
        run = client.submit("echo", "x", thread="new")
        assert run.result(PATIENCE) == "x"
    finally:
        postgres.thaw()

    assert "is not available" in str(first.value)


@pytest.mark.parametrize("point", ["_copy_space", "finish_copy"], ids=["in the transaction", "after its commit"])
def test_a_worker_that_is_killed_as_it_archives_loses_and_repeats_nothing(fleet, postgres, redis_url, point):
    url = postgres.new_database()
    fleet.configure(archive_url=url, run_retention_seconds=0.001, lease_seconds=1)
    (fleet.folder / point).touch()
    (first,) = fleet.start(APP)
    with Client(redis_url, namespace=fleet.namespace, archive_url=url) as client:
        run = client.submit("echo", "x" * 600, thread="t")
        until(lambda: not first.alive, "the worker's death")
        assert is_in_redis(client, run)
        assert expiring_keys(client, run.id) == expiring_keys(client, "thread.") == []
        assert sql(client, "SELECT count(*) FROM agentq_runs") == [(int(point == "finish_copy"),)]

        fleet.start(APP)
        leave_redis(client)

        assert sql(client, "SELECT run_id FROM agentq_runs") == [(run.id,)]
        assert run.result(PATIENCE) == "x" * 600


def test_runs_are_listed_in_order_after_redis_has_lost_everything(archiving, sqlite_url):
    client = archiving(sqlite_url, echoing())
    store, old = store_of(client), [client.submit("echo", "x") for _ in range(3)]
    for run in old:
        run.result(PATIENCE)
    settle(client)
    listings = catalogue.read_all(store)

    store.redis.delete(*(store.key("named", key) for key in keys_of(client)))
    catalogue.publish(store, listings)  # As a worker does when it finds that Redis does not know it.
    new = client.submit("echo", "y")
    new.result(PATIENCE)

    assert [run.id for run in client.runs().runs] == [run.id for run in (new, *old[::-1])]
