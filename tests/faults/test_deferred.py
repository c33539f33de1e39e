"""Deferred calls and a project's own Celery tasks, on worker processes that are killed."""

import json
import sys

import pytest

from agentq import Status
from agentq.local.redis_server import RedisServer
from tests.support import forks, rabbitmq
from tests.support.fleet import Fleet, Worker
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE, until

AGENTS = "tests.apps.accounts"
INVOICE = {"customer": "ann", "due": "2030-01-04"}
SENT = '{"to":"ann","weekday":"Friday","due":"2030-01-04"}'


class Office:
    """The agents' workers, and those of the billing app on a broker of its own."""

    def __init__(self, fleet, broker):
        self.fleet, self.ledger = fleet, fleet.ledger
        fleet.environment |= {"TEST_BILLING_BROKER": broker, "TEST_BILLING_QUEUE": f"billing-{fleet.namespace}"}

    def agents(self, **environment):
        return self.fleet.start(AGENTS, environment=environment)[0]

    def billing(self, pool="solo", fresh=False):
        """Its one tie to agentq is the `--include`, and Redis's URL."""
        environment = dict(self.fleet.environment)
        del environment["AGENTQ_NAMESPACE"]
        options = ["-Q", environment["TEST_BILLING_QUEUE"], "-P", pool, "-c", "1", "-l", "info", "--without-mingle"]
        command = [sys.executable, "-m", "celery", "-A", "tests.apps.billing", "worker", *options, "--without-gossip"]
        log = self.fleet.folder / f"billing-{len(self.fleet.workers)}.log"
        process = forks.launch([*command, "--include", "agentq.celery.replies"], environment, log.parent, log, fresh)
        self.fleet.workers.append(Worker(log.stem, process, log))
        return self.fleet.workers[-1]

    def call(self, name, **arguments):
        return self.fleet.client.submit("accounts", json.dumps([name, arguments]))

    def noted(self, name, count=1):
        return until(lambda: self.ledger.entries(name)[count - 1 :], f"{name} being noted")[0]


@pytest.fixture(scope="module")
def other_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("billing")) as server:
        yield server.url


@pytest.fixture
def office(fleet, other_redis):
    return Office(fleet, other_redis)


@pytest.fixture(scope="module")
def rabbit(tmp_path_factory):
    with rabbitmq.serving(tmp_path_factory.mktemp("rabbitmq")) as url:
        yield url


def test_a_deferred_call_outlives_every_worker_and_its_body_runs_once(office):
    worker = office.agents()
    run = office.call("render")
    waits_for(run, "callback")
    worker.kill()
    office.fleet.client.complete(office.noted("render")["token"], "done")
    office.agents()
    assert (run.result(PATIENCE), office.ledger.count("render")) == ("done", 1)


def test_a_body_that_is_killed_after_its_callback_came_does_not_run_again(office):
    worker = office.agents()
    run = office.call("render", gate="never")
    token = office.noted("render")["token"]
    worker.kill()
    office.fleet.client.complete(token, "done")
    office.agents()
    assert (run.result(PATIENCE), office.ledger.count("render")) == ("done", 1)


def test_a_body_that_is_killed_before_it_defers_runs_again_with_the_same_token(office):
    worker = office.agents()
    run = office.call("render", gate="go")
    token = office.noted("render")["token"]
    worker.kill()
    office.ledger.open("go")
    office.agents()
    assert office.noted("render", 2)["token"] == token
    office.fleet.client.complete(token, "done")
    assert run.result(PATIENCE) == "done"


class TestOutcomes:
    @pytest.fixture(scope="class")
    @staticmethod
    def office(redis_url, other_redis, tmp_path_factory):
        with Fleet(redis_url, tmp_path_factory.mktemp("office"), lease_seconds=10) as fleet:
            office = Office(fleet, other_redis)
            fleet.environment["TEST_BILLING_BACKEND"] = other_redis  # The other tests' app has none.
            office.log = office.billing("prefork").log
            fleet.start(AGENTS, "-P", "prefork", "-c", "1")  # The other tests' agents run on threads.
            yield office

    @pytest.mark.parametrize(
        ("name", "arguments", "told"),
        [
            ("send_invoice", INVOICE, SENT),
            ("send_invoice", {"customer": "ann", "due": "soon"}, "The arguments are not valid: due"),
            ("flaky", {"failures": 2}, "after 2 retries"),
            ("flaky", {"failures": 3}, "ConnectionError: The bank is away."),
            ("double", {"line": {"sku": "A1", "count": 2}}, '{"sku":"A1","count":4}'),
            ("hand_over", {"failures": 1}, "after 1 retries"),
            ("hand_over", {"failures": 3}, "ConnectionError: The bank is away."),
            ("hang", {}, "TimeLimitExceeded"),
            ("crash", {}, "WorkerLostError"),
            ("odd", {}, "The call ran to its end, so do not repeat it"),
            ("stale", {}, "The task expired"),
        ],
    )
    def test_a_tasks_result_or_error_reaches_the_model(self, office, name, arguments, told):
        assert office.call(name, **arguments).result(PATIENCE).startswith(told)
        assert "aqcb_" not in office.log.read_text()


def test_no_agent_worker_waits_for_a_task_or_is_needed_until_it_has_ended(office):
    agents = office.agents()
    run = office.call("send_invoice", **INVOICE)
    assert waits_for(run, "Celery").startswith("the Celery task tests.apps.billing.send_invoice[")
    assert (run.status(), run.info().running) == (Status.WAITING, [])
    agents.kill()
    billing = office.billing()
    until(lambda: run.status() is Status.RUNNING, "the outcome being stored")
    billing.kill()
    office.agents()
    assert (run.result(PATIENCE), office.ledger.count("send_invoice")) == (SENT, 1)


@pytest.mark.parametrize(("name", "sends"), [("send_invoice", 2), ("send_once", 1)])
def test_a_worker_that_is_killed_as_it_sends_a_task_sends_it_again_unless_at_most_once(office, name, sends):
    agents = office.agents(TEST_STALL="1")
    run = office.call(name, **INVOICE)
    office.noted("sent")
    agents.kill()
    office.agents()
    waits_for(run, "Celery")
    office.billing()
    assert (run.result(PATIENCE), office.ledger.count("send_invoice")) == (SENT, sends)


def test_a_task_that_vanishes_ends_at_its_time_out_as_unknown(office):
    billing = office.billing()
    office.agents()
    run = office.call("vanish")
    office.noted("vanish")
    billing.kill()
    assert "timed out while it waited for the Celery task" in run.result(PATIENCE)
    assert "Whether it took effect is unknown" in run.result()


@pytest.mark.parametrize("broker", ["other_redis", "rabbit"])
def test_with_acks_late_a_kill_on_both_sides_loses_nothing(fleet, broker, request):
    office = Office(fleet, request.getfixturevalue(broker))
    billing, agents = office.billing(), office.agents()
    run = office.call("send_invoice", **INVOICE, gate="go")
    office.noted("send_invoice")
    waits_for(run, "Celery")
    billing.kill()
    agents.kill()
    office.ledger.open("go")
    office.agents()
    # On Redis, a worker looks for lost messages as it starts and then every 100 s, and takes only those this old.
    fleet.environment["TEST_REDELIVERY"] = "0.001"
    office.billing()
    assert (run.result(PATIENCE), office.ledger.count("send_invoice")) == (SENT, 2)
    assert office.call("flaky", failures=3).result(PATIENCE) == "ConnectionError: The bank is away."


def test_an_outcome_waits_while_the_agents_redis_is_away(other_redis, tmp_path):
    with RedisServer(tmp_path / "redis", durable=True) as server, Fleet(server.url, tmp_path) as fleet:
        office = Office(fleet, other_redis)
        billing, _ = office.billing(), office.agents()
        run = office.call("send_invoice", **INVOICE, gate="go")
        waits_for(run, "Celery")
        server.stop()
        office.ledger.open("go")
        until(lambda: "retry: Retry in" in billing.log.read_text(), "the reply being retried")
        server.start()
        assert (run.result(PATIENCE), office.ledger.count("send_invoice")) == (SENT, 1)
        assert "aqcb_" not in billing.log.read_text()


def test_a_local_run_hears_from_the_tasks_real_worker(office):
    office.billing(fresh=True)  # It has imported nothing of agentq but what it includes.
    program = f"from {AGENTS} import agent; import sys; print(agent.invoke(sys.argv[1], timeout={PATIENCE}))"
    command = [sys.executable, "-c", program, json.dumps(["send_invoice", INVOICE])]
    assert forks.output_of(command, office.fleet.environment, office.fleet.folder).strip() == SENT


def test_a_call_waits_while_its_tasks_broker_is_away(fleet, tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("late")) as broker:
        office = Office(fleet, broker.url)
    office.agents()
    run = office.call("send_once", **INVOICE)
    assert broker.password not in waits_for(run, "the broker of the Celery task")
    with broker:
        office.billing()
        assert (run.result(PATIENCE), office.ledger.count("send_invoice")) == (SENT, 1)
