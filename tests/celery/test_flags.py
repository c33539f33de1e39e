"""Each option of `celery worker` works, or is refused at the start."""

import pytest

from agentq import Client
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE, until


def refusal(worker):
    assert worker.process.wait(PATIENCE) == 2
    said = worker.log.read_text()
    assert "Traceback" not in said
    return said


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ("-P threads --autoscale=4,1", "Add -P prefork"),
        ("--max-tasks-per-child=5", "Add -P prefork"),
        ("-P solo --max-memory-per-child=500000", "Add -P prefork"),
        ("-P prefork --pool-start-method=spawn", "Use --pool-start-method fork"),
        ("-Q job", ".job in place of job"),
    ],
)
def test_an_option_that_cannot_work_is_refused_with_the_fix(house, options, fix):
    assert fix in refusal(house.launch(*options.split()))


def test_a_worker_that_would_only_drop_another_apps_messages_is_refused(fleet):
    assert "would drop the messages" in refusal(fleet.launch("workers.app", "-Q", "celery"))


@pytest.mark.parametrize(
    "options",
    [
        "--autoscale=3,0",
        "-P prefork -c 2 --max-tasks-per-child=4 --max-memory-per-child=900000 -O fair",
        "-P solo --without-heartbeat --purge --statedb=state --pidfile=pid --logfile=log -I json",
        "-c auto --prefetch-multiplier=4 -E --heartbeat-interval=1 -X other --without-gossip --without-mingle",
        "-c 2 --disable-prefetch",
    ],
)
def test_runs_and_entry_tasks_succeed_with(house, options):
    house.start(*options.split())
    runs = [house.client.submit("job", "slow") for _ in range(3)]

    assert [run.result(PATIENCE) for run in runs] == ["SLOW"] * 3
    assert house.job("sent").delay().get(PATIENCE) == "SENT"
    assert house.fleet.store.command("LLEN", house.fleet.store.key("malformed")) == 0


def test_the_embedded_beat_starts_runs(house):
    house.start("-B", "-s", "schedule")

    until(lambda: house.client.runs(tenant="beat", status="succeeded").runs, "a scheduled run")


@pytest.mark.parametrize("options", ["-P threads --time-limit=1", "-P prefork --soft-time-limit=1 --time-limit=1.1"])
def test_a_time_limit_is_a_steps_time_out(house, options):
    house.start("-c", "1", *options.split())

    error = failure_of(house.client.submit("job", "hang"))

    assert (error.code, house.fleet.ledger.count("hangs")) == ("step_timeout", 1)


@pytest.fixture
def no_channels(fleet, redis_url):
    """The URL of a Redis user that was made in the usual way."""
    fleet.store.command("ACL", "SETUSER", fleet.namespace, "on", ">a-password", "~*", "+@all", "resetchannels")
    return f"redis://{fleet.namespace}:a-password@{redis_url.partition('@')[2]}"


@pytest.mark.parametrize("first", ["submit", "cancel"])
def test_a_client_with_no_channels_is_told_once_and_its_changes_are_whole(house, no_channels, caplog, first):
    house.start()
    with Client(no_channels, namespace=house.fleet.namespace) as client:
        run = (client if first == "submit" else house.client).submit("job", "ask")
        until(run.pending)

        assert client.get(run.id).cancel() == "cancelled"

    (warning,) = caplog.messages
    assert f"Add `&{house.fleet.namespace}:*`" in warning
    assert [found.id for found in house.client.runs(status="cancelled").runs] == [run.id]


def test_a_worker_whose_redis_user_has_no_channels_is_refused_before_it_takes_a_message(house, no_channels):
    user, url = house.fleet.namespace, no_channels
    house.job("sent").delay()

    said = refusal(house.launch(environment={"AGENTQ_REDIS_URL": url}))

    assert f"&{user}:* " in said and "&/0.celery.pidbox" in said and "a-password" not in said
    assert house.fleet.store.command("LLEN", user) == 1
