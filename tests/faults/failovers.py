"""Each kind of failover, under a fleet that is at work. The tests and the benchmark share them."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from agentq import Client, RunCancelled, Unavailable
from tests.faults.agents import answer, script
from tests.faults.rig import Rig
from tests.faults.topologies import Address, Sentinel, replicated, sentinel_url
from tests.support.waiting import PATIENCE, until

LEASE = 4


def by_sentinel(stack, folder, nodes, fate):
    """Gives the URL, and a function that returns once the new primary is known."""
    old = nodes[0]
    # A planned one is led by the last Sentinel in the URL, while the first still names the old primary.
    planned = fate == "alive"
    sentinels = [Sentinel(stack, folder, old, down_after=30_000 if planned else 1000) for _ in range(1 + planned)]

    def fail_over():
        if planned:
            sentinels[-1].admin.execute_command("SENTINEL", "FAILOVER", "mymaster")
        elif fate == "dead":
            old.kill()
        else:
            old.process.send_signal(signal.SIGSTOP)
        until(lambda: sentinels[-1].named() != old.port, "the Sentinel naming a new primary")

    return sentinel_url(*(sentinel.port for sentinel in sentinels)), fail_over


def behind_one_address(stack, folder, nodes, fate):
    old, *replicas = nodes
    address = Address(stack, old)

    def fail_over():
        if fate == "dead":
            old.kill()
        elif fate == "silent":
            old.process.send_signal(signal.SIGSTOP)
        # As any manager of failovers does, it takes the replica that has the most.
        new = max(replicas, key=lambda node: node.admin.info("replication")["slave_repl_offset"])
        if fate == "demoted":
            old.admin.execute_command("FAILOVER", "TO", "127.0.0.1", new.port)
            until(lambda: old.admin.info("replication")["master_failover_state"] == "no-failover")
        else:
            new.admin.replicaof("NO", "ONE")
        address.node = new
        for other in replicas:
            if other is not new:
                # While the old primary lives, this replica goes on confirming what it takes.
                later = threading.Timer(1 if fate == "alive" else 0, other.admin.replicaof, ("127.0.0.1", new.port))
                later.start()
                stack.callback(later.join)

    return address.url, fail_over


KINDS = {
    **{f"sentinel, old primary {fate}": (by_sentinel, fate) for fate in ("alive", "dead", "silent")},
    **{
        f"one address, old primary {fate}": (behind_one_address, fate)
        for fate in ("alive", "demoted", "dead", "silent")
    },
}


@dataclass
class Outcome:
    followed_after: float
    """Seconds from the new primary being known until the worker and both kinds of client were on it."""
    accepted: int
    lost: int
    lost_seconds: float
    """From the first accepted run that was lost to the last."""
    repeats: dict


def drill(folder, kind, redis_replicas, *worker_options):
    front, fate = KINDS[kind]
    with ExitStack() as stack:
        url, fail_over = front(stack, folder, replicated(stack, folder, 1 + redis_replicas), fate)
        rig = stack.enter_context(Rig(url, folder, lease_seconds=LEASE, redis_replicas=redis_replicas))

        def new_client():
            return stack.enter_context(Client(url, namespace=rig.namespace, redis_replicas=redis_replicas))

        rig.trap("long", "hold")
        worker, client = rig.worker(*worker_options), new_client()
        under_way, awaited = rig.submit("r", ["long"], ["a", "b"]), client.submit("parallel", "", start_at=3600)
        rig.reached("long")
        accepted, stop = {}, threading.Event()

        def keep_submitting():
            while not stop.wait(0.02):
                with suppress(Unavailable):
                    accepted[client.submit("parallel", "", start_at=3600).id] = time.monotonic()

        with ThreadPoolExecutor() as pool:
            waiting, submitting = pool.submit(awaited.result, PATIENCE / 2), pool.submit(keep_submitting)
            try:
                until(lambda: len(accepted) >= 10)
                fail_over()
                known_at = time.monotonic()
                # Another spelling of the URL, so that it shares nothing with the clients that have to move.
                url += "?client_name=newcomer"
                newcomer = new_client()
                until(lambda: _is_taken(newcomer.get(awaited.id).cancel), "the new primary taking a write")
                assert newcomer.submit("parallel", script("s", ["c"])).result(PATIENCE / 2) == answer("c")
                assert isinstance(waiting.exception(), RunCancelled)
                until(lambda: accepted.get(newcomer.runs(limit=1).runs[0].id, 0) > known_at, "the submitter moving")
                followed_after = time.monotonic() - known_at
                rig.release("long")
                assert under_way.result(PATIENCE / 2) == answer("long", "a", "b")
            finally:
                stop.set()
            submitting.result()

        kept = {run.id for run in newcomer.runs(limit=1000).runs}
        lost = [at for id, at in accepted.items() if id not in kept]
        assert worker.alive
        return Outcome(
            followed_after, len(accepted), len(lost), max(lost, default=0) - min(lost, default=0), rig.repeats()
        )


def _is_taken(write):
    with suppress(Unavailable):
        write()
        return True
