"""A Redis that dies, freezes, forgets or refuses writes."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentq import Unavailable
from agentq.local.redis_server import RedisServer
from agentq.store import runs
from agentq.store.store import Store
from agentq.store.sweeps import Sweeper
from tests.faults.agents import answer
from tests.faults.rig import LEASE, last_text, logged
from tests.support.waiting import events_of, until


def test_the_same_workers_finish_every_run_through_three_restarts_and_a_client_keeps_waiting(rig_on, server):
    rig = rig_on(server.url)
    rig.trap("last", "hold")
    workers = [rig.worker("-c", "4"), rig.worker("-P", "prefork", "-c", "3")]
    awaited, started = rig.submit("awaited", ["last"]), {}
    rig.reached("last")
    with ThreadPoolExecutor() as pool:
        result, text = pool.submit(awaited.result, 150), pool.submit(lambda: list(awaited.text(150))[-1])
        try:
            for restart in range(3):
                for name in (f"r{restart}-{number}" for number in range(10)):
                    started[name] = rig.submit(name, [f"{name}a", f"{name}b"], [f"{name}c"])
                rig.reached(f"r{restart}-0a")
                server.kill()
                server.start()
        finally:
            rig.release("last")

        assert result.result() == text.result() == answer("last")
    for name, run in started.items():
        assert run.result(90) == answer(f"{name}a", f"{name}b", f"{name}c")
    assert rig.repeats() == {}
    assert all(worker.alive for worker in workers)

    # Seven calls at once need every slot of both workers, so each takes work again.
    names = [f"slot{number}" for number in range(7)]
    for name in names:
        rig.trap(name, "hold")
    rig.submit("slots", names)
    assert len({rig.reached(name)["pid"] for name in names}) == 1 + 3


@pytest.mark.parametrize("outage", ["killed", "frozen"])
def test_a_reply_that_arrives_in_an_outage_of_three_leases_is_committed_after_it(rig_on, server, outage):
    rig = rig_on(server.url)
    rig.trap("model r 2", "hold")
    rig.trap("long", "hold")
    rig.worker()
    replied, working = rig.submit("r", ["a"]), rig.submit("s", ["long"])
    rig.reached("model r 2")
    rig.reached("long")
    rig.worker()

    server.kill() if outage == "killed" else server.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    rig.release("model r 2")
    rig.reached("passed model r 2")
    until(lambda: time.monotonic() > began + 3 * LEASE)
    server.start() if outage == "killed" else server.process.send_signal(signal.SIGCONT)

    assert replied.result(60) == last_text(replied) == answer("a")
    until(lambda: time.monotonic() > began + 4.5 * LEASE)
    rig.release("long")
    assert working.result(60) == answer("long")
    assert rig.repeats() == {}
    assert events_of(replied, "step_retried") + events_of(working, "step_retried") == []


def test_a_worker_that_was_cut_off_from_redis_leaves_the_others_a_lease_to_renew(rig):
    rig.configure(lease_seconds=600)
    rig.trap("long", "hold")
    holder, run = rig.worker(), rig.submit("r", ["long"])
    rig.reached("long")
    holder.kill()
    with closing(Store(rig.store.settings.model_copy(update={"lease_seconds": 0.4}), lambda wakeups: None)) as store:

        def takes_over(sweeper):
            sweeper.sweep({"name": "sweeper"})
            return runs.steps(store, run.id)[-1].state == "queued"

        cut_off = Sweeper(store)
        assert not takes_over(cut_off)
        time.sleep(0.3)
        assert store.command("ZADD", store.key("leases"), "XX", "CH", 0, f"{run.id} 2.1")

        assert not takes_over(cut_off)
        assert not takes_over(Sweeper(store, after_outage=True))
        until(lambda: takes_over(cut_off))


def test_writes_that_redis_refuses_are_made_once_it_takes_them_again(rig_on, server):
    rig = rig_on(server.url)
    worker = rig.worker()
    for setting, refusing in {"maxmemory": 1, "min-replicas-to-write": 1}.items():
        rig.trap(setting, "hold")
        run = rig.submit(setting, [setting])
        rig.reached(setting)

        rig.store.command("CONFIG", "SET", setting, refusing)
        rig.release(setting)
        rig.reached(f"passed {setting}")
        with pytest.raises(Unavailable):
            rig.submit("refused")
        logged(worker, "NOREPLICAS" if "replicas" in setting else "maxmemory")
        rig.store.command("CONFIG", "SET", setting, 0)

        assert run.result(60) == answer(setting)
    assert rig.repeats() == {}
    assert worker.alive


def test_a_worker_stops_in_an_outage_and_one_that_starts_in_it_finishes_the_run(rig_on, server):
    rig = rig_on(server.url)
    rig.configure(drain_seconds=0)
    rig.trap("long", "hold")
    stopping = rig.worker()
    run = rig.submit("r", ["long"])
    rig.reached("long")

    server.kill()
    starting = rig.launch("tests.faults.victim")
    stopping.process.terminate()
    assert stopping.process.wait(60) == 0
    logged(starting, "is not available")
    server.start()

    assert run.result(60) == answer("long")
    assert rig.repeats() == {"long": 2}


def test_when_redis_loses_its_last_writes_runs_go_back_to_what_it_kept_and_end_whole(rig_on, own_servers, tmp_path):
    """As after a failover to a replica that lags."""
    server = own_servers.enter_context(RedisServer(tmp_path / "redis"))
    rig = rig_on(server.url)
    kept, lost = ("model turn0 1", "a"), ("model turn2 1", "c")
    for point in (*kept, *lost):
        rig.trap(point, "hold")
    rig.worker()
    in_one_node, across_nodes = rig.client.submit("talk", ""), rig.submit("r", ["a"], ["b", "c"])
    for point in kept:
        rig.reached(point)
    rig.store.command("SAVE")
    for first, second in zip(kept, lost, strict=True):
        rig.release(first)
        rig.reached(second)

    server.kill()
    server.start()
    for point in lost:
        rig.release(point)

    assert across_nodes.result(60) == answer("a", "b", "c")
    assert in_one_node.result(60) == len(in_one_node.history()) == 6
    assert in_one_node.info().model_calls == 3
    assert rig.ledger.count("model r 1") == 1


def test_workers_publish_their_agents_again_to_a_redis_that_came_back_empty(rig_on, own_servers, tmp_path):
    server = own_servers.enter_context(RedisServer(tmp_path / "redis"))
    rig = rig_on(server.url)
    rig.worker()

    server.kill()
    server.start()

    until(rig.client.agents)
    assert rig.submit("r", ["a", "b"]).result(60) == answer("a", "b")
