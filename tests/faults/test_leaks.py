"""Nothing piles up: not in Redis, not in a worker, not in a client."""

import os
import threading

from agentq import Agent
from agentq.testing import ScriptedModel, call
from tests.faults.agents import answer
from tests.support.leaks import keys_without_expiry
from tests.support.waiting import until

RUNS = int(os.environ.get("TEST_RUNS", 150))


def test_many_runs_and_a_client_that_keeps_every_handle_leave_everything_flat(rig_on, server):
    rig = rig_on(server.url)
    rig.store.command("CONFIG", "SET", "appendonly", "no")
    rig.configure(lease_seconds=10)
    rig.worker("-c", "4", faults="unrecorded")
    handles = []

    def figures_after(count):
        for _ in range(count // 50):
            handles.extend(rig.submit("r", ["a", "b"]) for _ in range(50))
            assert [run.result(90) for run in handles[-50:]] == [answer("a", "b")] * 50
        worker = rig.client.submit("census", "").result(60)
        until(lambda: rig.store.command("PUBSUB", "CHANNELS") == [], "every subscription ending")
        counts = {"connections": len(rig.store.redis.client_list()), "client threads": threading.active_count()}
        return counts | {"patterns": rig.store.command("PUBSUB", "NUMPAT")} | worker

    before, after = figures_after(50), figures_after(RUNS)

    print(before, after)
    # Pools fill up to their limits at their own pace. A leak would grow with the runs.
    allowed = {"connections": 15, "client threads": 1, "patterns": 0, "pid": 0, "threads": 4, "objects": 1000}
    assert {name: after[name] - before[name] for name in allowed if after[name] - before[name] > allowed[name]} == {}


def test_the_leak_check_finds_each_key_of_an_ended_run_that_has_lost_its_expiry(local):
    def noop() -> str:
        return "x" * 1000

    client = local(Agent("a", tools=[noop], model=ScriptedModel(call("noop"), "Done.")))
    client.submit("a", "Go.", thread="t", idempotency_key="k").result(60)
    store = client._core.store
    expiring = [key for key in store.redis.scan_iter(f"{store.key.namespace}:*") if store.redis.ttl(key) > 3600]
    assert {key.decode().split(":")[1] for key in expiring} == {"run", "space", "thread", "idempotency"}

    for key in expiring:
        store.redis.persist(key)
        assert keys_without_expiry(store) == [key.decode().partition(":")[2]]
        store.redis.expire(key, 3600)
