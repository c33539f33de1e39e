import re
import threading
import time
from contextlib import closing

import pytest
from celery import Celery

from agentq import Agent, RunFailed, tool
from agentq.operations import metrics
from agentq.store import steps
from agentq.testing import ScriptedModel, call
from tests.operations.offline import publish, start_by_hand
from tests.operations.programs import samples
from tests.support.fleet import ROOT
from tests.support.waiting import until


def read(client):
    return samples(metrics.render(client._core.store).decode())


def test_runs_steps_retries_tokens_and_cost_are_counted_by_agent(local):
    tries = []

    @tool(retries=1)
    def flaky() -> str:
        tries.append(1)
        if len(tries) == 1:
            raise OSError("Not yet.")
        return "Fine."

    priced = Agent("priced", tools=[flaky], model=ScriptedModel(call(flaky), "Done."))
    unpriced = Agent("unpriced", model=ScriptedModel("Once.", name="home-made"))
    client = local(priced, unpriced, prices={"scripted": {"input": 1000, "output": 2000}})
    run = client.submit("priced", "Go on, then.")
    run.result(60)
    client.submit("unpriced", "Go.").result(60)
    with pytest.raises(RunFailed):
        client.submit("unpriced", "The script has ended.").result(60)

    seen, usage = read(client), run.info().usage
    assert usage.input_tokens and usage.output_tokens
    expected = {
        ("agentq_runs", "succeeded"): 2,
        ("agentq_runs", "failed"): 1,
        ("agentq_runs", "running"): 0,
        ("agentq_runs_ended_total", "priced", "succeeded"): 1,
        ("agentq_runs_ended_total", "priced", "failed"): 0,
        ("agentq_runs_ended_total", "unpriced", "failed"): 1,
        ("agentq_step_retries_total", "priced"): 1,
        ("agentq_model_calls_total", "priced"): 2,
        ("agentq_tokens_total", "priced", "input"): usage.input_tokens,
        ("agentq_tokens_total", "priced", "output"): usage.output_tokens,
        ("agentq_cost_usd_total", "priced"): pytest.approx((usage.input_tokens + 2 * usage.output_tokens) / 1000),
        ("agentq_cost_usd_total", "unpriced"): 0,
        ("agentq_unpriced_model_calls_total", "unpriced"): 1,
        ("agentq_step_seconds_count", "priced", "node"): 2,
        ("agentq_step_seconds_count", "priced", "tool"): 1,
        ("agentq_step_seconds_bucket", "priced", "node", "600.0"): 2,
        ("agentq_backlog",): 0,
    }
    assert {key: seen[key] for key in expected} == expected
    assert seen["agentq_step_seconds_sum", "priced", "node"] > 0


def test_no_run_tenant_or_made_up_tool_adds_a_series(local):
    model = ScriptedModel(default="Done.").when(lambda last: last.role == "user", lambda _: call(next(names)))
    names = iter(["invented_1", "invented_2"])
    client = local(Agent("shop", model=model))
    until(lambda: read(client)["agentq_workers",])
    before = read(client).keys()

    for number in range(2):
        client.submit("shop", "Go.", tenant=f"tenant-{number}", metadata={"order": str(number)}).result(60)

    assert read(client).keys() == before


def test_the_backlog_counts_every_lane_the_entry_queue_due_timers_and_steps_in_flight(fleet, redis_url):
    client, queue = fleet.client, f"{fleet.namespace}.support"
    began = time.time()
    publish(fleet)
    running, started = start_by_hand(fleet), start_by_hand(fleet)
    assert steps.claim(fleet.store, running.id, "1", "token", "worker", {})
    for _ in range(2):
        client.submit("support", "new")
    client.submit_many("support", ["a", "b", "c", "d"])
    with closing(Celery(broker=redis_url, set_as_current=False)) as sender:
        for priority in (0, 3, 6, 9, 9, 9, 9, 9):
            sender.send_task("agentq.run", kwargs={}, queue=fleet.namespace, priority=priority)
    client.submit("support", "due", start_at=0.5)
    client.submit("support", "tomorrow", start_at=86400)

    seen = until(lambda: (seen := read(client))["agentq_timers_due",] and seen, "the timer being due")

    assert [seen["agentq_queue_depth", lane, queue] for lane in ("started", "new", "batch")] == [1, 2, 4]
    assert (seen["agentq_entry_queue_depth",], seen["agentq_timers_due",], seen["agentq_steps_running",]) == (8, 1, 1)
    assert seen["agentq_backlog",] == 1 + 2 + 4 + 8 + 1 + 1
    assert 0.49 <= seen["agentq_queue_oldest_seconds", "new", queue] <= time.time() - began + 0.01
    assert seen["agentq_queue_workers", queue] == seen["agentq_workers",] == 0
    assert started.status() == "running"


def test_a_run_that_waits_for_a_person_is_no_backlog_and_a_running_step_is(local):
    entered, release = threading.Event(), threading.Event()

    @tool(approval=True)
    def pay() -> bool:
        entered.set()
        return release.wait(90)

    client = local(Agent("shop", tools=[pay], model=ScriptedModel(call(pay), "Paid.")))
    run = client.submit("shop", "Pay.")
    (pending,) = until(run.pending)
    assert (read(client)["agentq_backlog",], read(client)["agentq_runs", "waiting"]) == (0, 1)

    run.approve(pending.id)
    assert entered.wait(90)
    assert read(client)["agentq_backlog",] == 1
    release.set()
    run.result(60)


def test_the_docs_list_every_metric(fleet):
    served = re.findall(r"^# TYPE (\w+)", metrics.render(fleet.store).decode(), re.MULTILINE)
    documented = re.findall(r"^\| `(agentq_\w+)` \|", (ROOT / "docs/reference/metrics.md").read_text(), re.MULTILINE)

    assert sorted(documented) == sorted(served)


def test_the_backlog_counts_the_whole_of_a_large_batch_until_it_is_cancelled(fleet):
    publish(fleet)
    batch = fleet.client.submit_many("support", [str(number) for number in range(130)])
    seen = read(fleet.client)
    assert (seen["agentq_backlog",], seen["agentq_batch_items_waiting",]) == (130, 122)

    batch.cancel()

    assert read(fleet.client)["agentq_backlog",] == 0
