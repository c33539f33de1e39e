"""Drains, cancels and deadlines, on both pools."""

import signal
import time

import pytest

from agentq import RunCancelled, Status
from agentq.celery.keeper import EXIT_TOO_MANY_STUCK
from agentq.store import fleet
from tests.faults.agents import OPENING, answer, nested_answer
from tests.faults.rig import LEASE, error_results, last_text, logged
from tests.support.waiting import events_of, until

POOLS = {"threads": ("-c", "3"), "prefork": ("-P", "prefork", "-c", "3")}
on_both_pools = pytest.mark.parametrize("pool", POOLS)


def start(rig, pool):
    worker = rig.worker(*POOLS[pool])
    assert (rig.client.submit("census", "").result(60)["pid"] == worker.pid) == (pool == "threads")
    return worker


def is_draining(rig, worker):
    return any(presence.name == worker.name and not presence.queues for presence in fleet.workers(rig.store))


@on_both_pools
def test_a_tool_that_lasts_five_leases_runs_once_also_through_a_drain(rig, pool):
    rig.configure(drain_seconds=120)
    rig.trap("long", "hold", times=2)
    draining = start(rig, pool)
    run = rig.submit("r", ["long"])
    began = rig.reached("long")["at"]
    until(lambda: time.time() > began + 2 * LEASE)

    draining.process.terminate()
    until(lambda: is_draining(rig, draining))
    newer = rig.submit("s", ["a"])
    other = rig.worker()
    assert newer.result(60) == answer("a")
    until(lambda: time.time() > began + 5 * LEASE)
    rig.release("long")

    assert run.result(60) == answer("long")
    assert draining.process.wait(60) == 0
    assert rig.repeats() == {}
    assert {rig.reached(point)["pid"] for point in ("model s 1", "a", "model r 2")} == {other.pid}


@pytest.mark.parametrize(("pool", "sent"), [(pool, sent) for pool in POOLS for sent in ("SIGTERM", "SIGQUIT")])
def test_what_outlasts_the_grace_period_is_handed_back_without_waiting_for_its_lease(rig, pool, sent):
    rig.configure(lease_seconds=600, drain_seconds=0.5 if sent == "SIGTERM" else 600)
    rig.trap("long", "hold")
    stopping = start(rig, pool)
    run = rig.submit("r", ["long"])
    rig.reached("long")

    stopping.process.send_signal(getattr(signal, sent))
    assert stopping.process.wait(60) == 0
    rig.worker()

    assert run.result(60) == answer("long")
    assert [event.reason for event in events_of(run, "step_retried")] == ["its worker stopped"]
    assert rig.repeats() == {"long": 2}
    assert "Unrecoverable" not in stopping.log.read_text()


def test_a_draining_worker_sits_on_no_message(rig):
    rig.configure(lease_seconds=600, drain_seconds=600)
    rig.trap("long", "hold")
    draining = rig.worker(faults="long-pops")
    rig.submit("r", ["long"])
    rig.reached("long")

    draining.process.terminate()
    logged(draining, "Warm shutdown")
    # Its next heartbeat ends its loop, and its last pop is then still under way.
    time.sleep(2.5)
    run = rig.submit("s", ["a"])
    rig.worker()

    assert run.result(60) == answer("a")
    assert draining.alive


@on_both_pools
def test_a_message_that_a_worker_takes_as_it_stops_is_not_left_to_the_sweep(rig, pool):
    rig.configure(lease_seconds=600)
    stopping = rig.worker(*POOLS[pool], faults="stops-at-a-message")

    run = rig.submit("r", ["a"])
    assert stopping.process.wait(60) == 0
    rig.worker()

    assert run.result(20) == answer("a")


def test_a_drain_ends_although_a_condition_hangs(rig):
    rig.configure(drain_seconds=0, lease_seconds=4)
    rig.trap("edge n", "hold")
    stopping = rig.worker("-c", "1")
    run = rig.client.submit("nested", "n")
    rig.reached("edge n")

    stopping.process.terminate()
    rig.worker()

    assert stopping.process.wait(60) == 0
    assert run.result(60) == nested_answer("n")


def test_a_run_is_cancelled_while_queued_running_or_waiting_or_with_its_worker_dead(rig):
    for point in ("model running 1", "model orphan 1"):
        rig.trap(point, "hold")
    worker = rig.worker("-c", "1")
    waiting = rig.submit("waiting", ["guarded:a"])
    until(waiting.pending)
    running = rig.submit("running")
    until(lambda: events_of(running, "text_delta"))
    queued = rig.submit("queued")
    assert [run.status() for run in (queued, running, waiting)] == [Status.QUEUED, Status.RUNNING, Status.WAITING]

    assert [run.cancel() for run in (queued, running, waiting)] == [Status.CANCELLED] * 3
    orphan = rig.submit("orphan")
    until(lambda: events_of(orphan, "text_delta"), "the worker's one slot coming back")
    worker.kill()
    assert orphan.cancel() is Status.CANCELLED
    rig.worker()

    assert rig.submit("last").result(60) == OPENING
    for run in (queued, running, waiting, orphan):
        with pytest.raises(RunCancelled):
            run.result(0)
    for run in (running, orphan):
        assert last_text(run) == OPENING
        assert [event.type for event in run.events()][-2:] == ["text_partial", "run_ended"]
    assert rig.counts() == {f"model {name} 1": 1 for name in ("waiting", "running", "orphan", "last")}
    assert rig.store.command("ZCARD", rig.store.key("leases")) == 0


def test_a_hung_tool_or_model_call_ends_at_its_deadline_and_its_late_result_is_refused(rig):
    rig.configure(model_timeout_seconds=2)
    rig.trap("hung", "hold")
    rig.trap("model r 2", "hold", times=2)
    rig.worker("-c", "1")

    run = rig.submit("r", ["timed:hung"])
    rig.reached("model r 2", times=2)
    for point in ("hung", "model r 2"):
        rig.release(point)
        rig.reached(f"passed {point}")
    rig.release("model r 2", 2)

    assert run.result(60) == last_text(run) == f"{OPENING}It did not finish within its time-out of 1 s."
    assert len(events_of(run, "tool_finished")) == 1
    assert run.info().model_calls == 2


def test_past_its_cap_of_stuck_threads_a_worker_stops_and_the_next_goes_on(rig):
    names = [f"hung{number}" for number in range(33)]
    for name in names:
        rig.trap(name, "hold")
    rig.worker(faults="restarts")

    run = rig.submit("r", [f"timed:{name}" for name in names])

    run.result(60)
    assert len(error_results(run)) == len(names)
    assert rig.reached("worker ended")["status"] == EXIT_TOO_MANY_STUCK
    assert rig.submit("s", ["a"]).result(60) == answer("a")
    assert rig.repeats() == {}


def test_a_worker_whose_slots_hang_in_a_condition_stops_and_the_next_goes_on(rig):
    rig.configure(lease_seconds=1, drain_seconds=0)
    rig.trap("edge n", "hold")
    rig.worker("-c", "1", faults="restarts")

    run = rig.client.submit("nested", "n")

    assert run.result(90) == nested_answer("n")
    assert rig.reached("worker ended")["status"] == EXIT_TOO_MANY_STUCK


def test_on_prefork_a_time_limit_ends_the_process_and_a_dead_child_costs_its_neighbours_nothing(rig):
    for point, action in {"asleep": "hold", "spinning": "spin", "dying": "kill", "neighbour": "hold"}.items():
        rig.trap(point, action)
    worker = start(rig, "prefork")
    neighbour = rig.submit("n", ["neighbour"])
    rig.reached("neighbour")

    run = rig.submit("r", ["timed:asleep", "timed:spinning", "dying"])

    run.result(90)
    assert error_results(run) == ["It did not finish within its time-out of 1 s."] * 2
    for point in ("asleep", "spinning"):
        logged(worker, f"pid:{rig.reached(point)['pid']} exited")
    rig.release("neighbour")
    assert neighbour.result(60) == answer("neighbour")
    assert rig.repeats() == {"dying": 2}
    assert worker.alive
