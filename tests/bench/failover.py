"""What waiting for a replica costs, and how soon each kind of failover is followed."""

import io
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from agentq import Client
from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import TEXT
from tests.faults.failovers import KINDS, drill
from tests.faults.topologies import replicated
from tests.support.fleet import Fleet

PASSES = 3


def replica_wait():
    """The agent loop with redis_replicas=1, as a ratio to the same loop with 0.

    Both fleets use one Redis and two replicas, and take short turns, because a machine's speed drifts.
    """
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), ExitStack() as stack:
        primary, *_ = replicated(stack, Path(folder), 2, durable=True)
        clients = [_client_of_a_fleet(stack, primary, wait) for wait in (0, 1)]
        _seconds(clients, 1, lambda client: _run(client, 30))
        burst = _seconds(clients, 6, lambda client: _run(client, 100))
        one_run = _seconds(clients, 30, lambda client: _run(client, 1))
        submit = _seconds(clients, 300, lambda client: client.submit("loop", job(), start_at=3600))
    turns = {
        "runs_per_s": [[100 / each for each in turn] for turn in burst],
        "one_run_ms": [[1000 * each for each in turn] for turn in one_run],
        "submit_ms": [[1000 * each for each in turn] for turn in submit],
    }
    figures = {}
    for name, pairs in turns.items():
        figures |= {f"{name} at {wait}": statistics.median(pair[wait] for pair in pairs) for wait in (0, 1)}
        figures[f"{name} ratio"] = statistics.median(waiting / plain for plain, waiting in pairs)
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


def _client_of_a_fleet(stack, primary, wait):
    (folder := primary.folder / f"fleet{wait}").mkdir()
    fleet = stack.enter_context(Fleet(primary.url, folder, fresh=True, lease_seconds=10, redis_replicas=wait))
    fleet.start(rig.APP, count=2)
    return stack.enter_context(Client(primary.url, namespace=fleet.namespace, redis_replicas=wait))


def _run(client, count):
    assert rig.run_all(client, count, job()) == [TEXT] * count


def _seconds(clients, turns, work):
    """For each turn, how long each client's work took. They go first in turn."""
    found = [[0, 0] for _ in range(turns)]
    for turn, pair in enumerate(found):
        for wait in (turn % 2, 1 - turn % 2):
            began = time.perf_counter()
            work(clients[wait])
            pair[wait] = time.perf_counter() - began
    return found


if __name__ == "__main__":
    known = {"replica_wait": replica_wait, "failovers": failovers}
    for name in sys.argv[1:] or known:
        print(name, json.dumps({key: round(value, 3) for key, value in known[name]().items()}, indent=2), flush=True)
