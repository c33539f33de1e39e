"""What waiting for a replica costs, and how soon each kind of failover is followed."""

import io
import statistics
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from agentq import Client
from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import TEXT, measure
from tests.faults.failovers import KINDS, drill
from tests.faults.topologies import replicated
from tests.support.fleet import Fleet

RUNS = 300
PASSES = 3


def replica_wait():
    """The agent loop with redis_replicas=1, as a ratio to the same loop and the same replica with 0.

    A machine's speed drifts, so each ratio is taken within one pass, and the order alternates.
    """
    passes = [{wait: _loop(wait) for wait in ((0, 1), (1, 0))[number % 2]} for number in range(PASSES)]
    figures = {}
    for name in ("runs_per_s", "one_run_ms", "submit_ms"):
        figures |= {f"{name} at {wait}": statistics.median(one[wait][name] for one in passes) for wait in (0, 1)}
        figures[f"{name} ratio"] = statistics.median(one[1][name] / one[0][name] for one in passes)
    return figures


def failovers():
    """The worst of the passes."""
    figures = {}
    for kind in KINDS:
        for wait in (0, 1):
            outcomes = [_drill(kind, wait) for _ in range(PASSES)]
            for name in ("followed_after", "lost", "lost_seconds"):
                figures[f"{kind}, at {wait}: {name}"] = max(getattr(outcome, name) for outcome in outcomes)
    return figures


def _drill(kind, wait):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        return drill(Path(folder), kind, wait)


def _loop(wait):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), ExitStack() as stack:
        primary, _ = replicated(stack, Path(folder), 1, durable=True)
        fleet = stack.enter_context(Fleet(primary.url, Path(folder), fresh=True, lease_seconds=10, redis_replicas=wait))
        fleet.start(rig.APP, count=2)
        client = stack.enter_context(Client(primary.url, namespace=fleet.namespace, redis_replicas=wait))

        def run_many(count):
            assert rig.run_all(client, count, job()) == [TEXT] * count

        def submit_ms():
            began = time.perf_counter()
            client.submit("loop", job(), start_at=3600)
            return (time.perf_counter() - began) * 1000

        return measure(run_many, RUNS) | {"submit_ms": statistics.median(submit_ms() for _ in range(200))}
