"""The limits that four worker processes share, and MCP servers of theirs."""

import os
import signal
import threading
import time
from itertools import accumulate

import pytest

from agentq import Budget, Status
from tests.support.fleet import Fleet
from tests.support.leaks import keys_without_expiry
from tests.support.runs import serving, waits_for
from tests.support.waiting import PATIENCE, events_of, until

APP = "tests.apps.crowd"


class RatedApi:
    """Allows a burst of 12 requests, and ten more for every second since `open`. Past that it answers 429."""

    def __init__(self):
        self.lock = threading.Lock()
        self.open()

    def open(self, pause=None):
        self.opened, self.pause, self.served, self.refused = time.time(), pause, [], []

    def __call__(self, path, headers, pid):
        with self.lock:
            now = time.time()
            pause, self.pause = self.pause, None
            if pause or len(self.served) >= 12 + 10 * (now - self.opened):
                self.refused.append(now)
                return 429, {"retry-after": str(pause or 1)}
            self.served.append((now, int(pid)))
            return 200, {}


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True


@pytest.fixture(scope="module")
def crowd(redis_url, tmp_path_factory):
    with serving(api := RatedApi()) as address, Fleet(redis_url, tmp_path_factory.mktemp("crowd")) as fleet:
        fleet.api = api
        fleet.configure(lease_seconds=4)
        fleet.environment["TEST_API"] = address
        for _ in range(2):
            fleet.launch(APP, "-c", "3", environment={"TEST_MCP": "1"})
        fleet.start(APP, "-c", "3", count=2)
        until(lambda: all(map(fleet._is_up, fleet.workers)))
        yield fleet
        assert keys_without_expiry(fleet.store) == []


def test_twenty_branches_on_several_workers_overshoot_a_shared_budget_by_one_call_at_most(crowd):
    run = crowd.client.submit("twenty", "branches", budget=Budget(tokens=1000))

    def settled():
        waiting = [event for event in events_of(run, "step_waiting") if "no room" in event.reason]
        return len({event.step for event in waiting}) + crowd.ledger.count("call branches") >= 20

    until(settled, "every branch calling or waiting")
    assert len({entry["pid"] for entry in crowd.ledger.entries("call branches")}) > 1
    crowd.ledger.open("branches")
    until(lambda: run.status() is Status.WAITING)

    assert 1000 <= run.info().budgets[0].spent_tokens == 160 * crowd.ledger.count("call branches") < 1000 + 160
    run.top_up(Budget(tokens=10_000))
    assert (run.result(PATIENCE), crowd.ledger.count("call branches")) == (20, 20)


@pytest.mark.parametrize("model", ["by-requests", "by-tokens"])
def test_a_server_that_enforces_a_rate_refuses_nothing_that_four_workers_send(crowd, model):
    crowd.api.open()
    batch = crowd.client.submit_many(model, ["A prompt of about a hundred tokens. " * 9] * 45)

    assert [item.output for item in batch.results(PATIENCE)] == ["Done."] * 45
    assert (crowd.api.refused, len(crowd.api.served)) == ([], 45)
    assert len({pid for _, pid in crowd.api.served}) > 1


def test_one_retry_after_pauses_the_model_for_every_worker_and_no_run_starts_meanwhile(crowd):
    crowd.api.open(pause=3)
    first = crowd.client.submit("pausing", "Go.")
    until(lambda: events_of(first, "step_retried"))
    others = [crowd.client.submit("pausing", "Go.") for _ in range(8)]

    assert [run.result(PATIENCE) for run in (first, *others)] == ["Done."] * 9
    (refused,) = crowd.api.refused
    assert min(moment for moment, _ in crowd.api.served) > refused + 2.99
    assert min(run.info().started_at.timestamp() for run in others) > refused + 2.99


def test_a_tools_cap_holds_across_runs_and_workers_and_its_line_holds_no_worker(crowd):
    # Fifteen calls, and the fleet has twelve threads.
    runs = [crowd.client.submit("tools", "narrow gate=cap\n" * 5) for _ in range(3)]
    for run in runs:
        waits_for(run, "the tool's concurrency cap")
    until(lambda: crowd.ledger.count("narrow in") == 2)
    crowd.ledger.open("free")
    assert crowd.client.submit("wait", "free").result(PATIENCE) == "free"

    crowd.ledger.open("cap")

    assert [run.result(PATIENCE) for run in runs] == [" | ".join(["cap"] * 5)] * 3
    changes = [{"narrow in": 1, "narrow out": -1}.get(entry["name"], 0) for entry in crowd.ledger.entries()]
    assert max(accumulate(changes)) == 2


def test_one_tenants_5000_jobs_do_not_hold_up_anothers_one(crowd):
    flood = crowd.client.submit_many("wait", ["flood"] * 5000, tenant="large")
    until(lambda: crowd.ledger.count("wait flood") == 3)
    crowd.ledger.open("free")

    (other,) = crowd.client.submit_many("wait", ["free"], tenant="small").results(PATIENCE)

    assert (other.output, crowd.ledger.count("wait flood")) == ("free", 3)
    assert flood.run("4999").info().waiting_for == ["the tenant's concurrency cap"]
    assert flood.cancel() == 5000
    crowd.ledger.open("flood")


def test_mcp_calls_fan_out_over_one_connection_a_worker_and_a_killed_server_fails_none(crowd):
    run = crowd.client.submit("mcp", "held gate=mcp\n" * 4 + "add a=1 b=2")
    until(lambda: crowd.ledger.count("held mcp") == 4)
    held = crowd.ledger.entries("held mcp")
    assert len({entry["worker"] for entry in held}) == crowd.ledger.count("server started") == 2

    os.kill(held[0]["pid"], signal.SIGKILL)
    until(lambda: events_of(run, "step_retried"))
    crowd.ledger.open("mcp")

    assert run.result(PATIENCE) == "passed mcp | " * 4 + "3"
    assert crowd.ledger.count("server started") <= 3

    # The end of an idle server is noticed before a call is lost to it.
    for pid in {entry["pid"] for entry in crowd.ledger.entries("server started")} - {held[0]["pid"]}:
        os.kill(pid, signal.SIGKILL)
        until(lambda pid=pid: is_gone(pid))
    again = crowd.client.submit("mcp", "add a=2 b=2")
    assert (again.result(PATIENCE), events_of(again, "step_retried")) == ("4", [])


def test_a_dead_workers_reservation_is_released(fleet):
    fleet.start(APP, count=2)  # Not the crowd, whose other tests need all of its workers.
    # The first call's reservation takes the whole budget, so the second waits for it.
    batch = fleet.client.submit_many("one", ["dead"] * 2, budget=Budget(tokens=200))
    (caller,) = until(lambda: fleet.ledger.entries("call dead"))
    until(lambda: batch.counts()[Status.WAITING] == 1)

    fleet.worker_with(caller["pid"]).kill()
    fleet.ledger.open("dead")

    assert [item.output for item in batch.results(PATIENCE)] == ["Done."] * 2
    assert batch.run("0").info().budgets[0].spent_tokens == 320
