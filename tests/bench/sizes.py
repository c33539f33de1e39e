"""Runs each public operation at a usual size and at ten times that. `python -m tests.bench.sizes WORD` runs a part.

Work that is linear has ratios near 10 or below, and work that grows with the square has ratios near 100. CPU is that of
the client, Redis and the worker together, which other work on the machine disturbs less than it does the time. The
longest script is from Redis's slow log, at the larger size. That counts plain commands too, and is in wall time.
"""

import gc
import re
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from agentq.client.batch import Batch
from agentq.client.client import Client
from agentq.client.run import Run
from agentq.client.thread import Thread
from agentq.context.context import Context, StartsRuns
from agentq.files.handles import RunFiles
from tests.bench import rig, size_scenarios
from tests.support.fleet import Fleet
from tests.support.trees import Grower

COLUMNS = "{:<46}{:>7}{:>9}{:>7}{:>8}{:>7}{:>12}{:>9}{:>12}  {}"
HEADINGS = ("", "size", "seconds", "CPU", "x time", "x CPU", "x commands", "x bytes", "longest ms", "in")
# These send Redis nothing, or are measured with another operation.
UNMEASURED = {"Client.close", "Client.thread", "Client.submit_on_commit", "Run.files", "ctx.adopt"}


@dataclass
class Cost:
    totals: list[float]
    """Seconds, CPU seconds, commands and bytes."""
    longest: float = 0
    script: str = ""


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # Linux's clock for a process's CPU time, which is finer than its ticks.


@contextmanager
def metered(redis):
    """Gives a `Cost`, which is filled in when the block ends."""
    pids = [process.pid for process in psutil.Process().children()]  # Their own children come and go.

    def totals():
        stats = redis.info("stats")
        moved = stats["total_net_input_bytes"] + stats["total_net_output_bytes"]
        cpu = time.process_time() + sum(map(cpu_seconds, pids))
        return time.perf_counter(), cpu, stats["total_commands_processed"], moved

    gc.freeze()  # Or a short operation may pay for a collection of all that earlier ones left.
    redis.slowlog_reset()
    cost, before = Cost([]), totals()
    yield cost
    cost.totals = [end - start for start, end in zip(before, totals(), strict=True)]
    if slowest := max(redis.slowlog_get(10_000), key=lambda entry: entry["duration"], default=None):
        cost.longest, cost.script = slowest["duration"] / 1000, name_of(slowest["command"])


def name_of(command):
    script = re.search(rb" 0 (?:transitions|queries)/(\w+)", command)
    return (script[1] if script else command.partition(b" ")[0]).decode()


def compare(scenario, usual, subject, redis):
    """Prints a row for each operation of the scenario, and gives its name, its four ratios and its longest script."""
    found = defaultdict(list)

    def measure(name, act):
        with metered(redis) as cost:
            result = act()
        found[name].append(cost)
        return result

    redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 10_000)
    # The first loads the scripts and the imports. At the same size, it would leave the next one's values cached.
    for size in (usual // 2, usual, 10 * usual):
        scenario(subject, size, measure)
    for name, (_, small, large) in found.items():
        ratios = [more / less for less, more in zip(small.totals, large.totals, strict=True)]
        figures = [f"{amount:.2f}" for amount in large.totals[:2]] + [f"{ratio:.1f}" for ratio in ratios]
        print(COLUMNS.format(name, 10 * usual, *figures, f"{large.longest:.0f}", large.script), flush=True)
        yield name, ratios, large.longest


@contextmanager
def bare_store():
    with rig.redis_server() as server:
        grower = Grower(server.url, files_url=str(server.folder / "files"))
        with grower.client:
            yield grower, grower.store.redis


@contextmanager
def worker(archives=False):
    with rig.redis_server() as server:
        settings = {"files_url": str(server.folder / "files")}
        if archives:
            settings["archive_url"] = f"sqlite:///{server.folder}/archive.db"
        fleet = Fleet(server.url, server.folder, fresh=True, lease_seconds=10, **settings)
        (started,) = fleet.start("tests.bench.size_agents")
        try:
            with Client(server.url, namespace=fleet.namespace, **settings) as client:
                yield client, fleet.store.redis
        finally:
            started.kill()
            fleet.client.close()


def public_operations():
    kinds = (Client, Run, Batch, Thread, RunFiles)
    found = {f"{kind.__name__}.{name}" for kind in kinds for name in vars(kind) if not name.startswith("_")}
    calls = {name for kind in (Context, StartsRuns) for name in vars(kind) if not name.startswith("_")}
    calls -= {f"a{name}" for name in calls}  # An async form calls the plain one.
    return found | {f"ctx.{name}" for name in (*calls, "storage", "llm", "environment", "memory")}


def sizes(*words):
    """Prints a table, and gives the worst of each column. Raises if a public operation has no row."""
    print(COLUMNS.format(*HEADINGS))
    rows = []
    for scenarios, set_up in (
        (size_scenarios.IN_THE_STORE, bare_store),
        (size_scenarios.ON_A_WORKER, worker),
        (size_scenarios.WITH_AN_ARCHIVE, lambda: worker(archives=True)),
    ):
        if chosen := [found for word, found in scenarios.items() if word in (words or scenarios)]:
            with set_up() as (subject, redis):
                rows += [row for scenario, usual in chosen for row in compare(scenario, usual, subject, redis)]
    if not words and (missing := public_operations() - UNMEASURED - {name.partition(",")[0] for name, _, _ in rows}):
        raise AssertionError(f"No scenario measures {', '.join(sorted(missing))}.")
    _, cpu, commands, moved = map(max, zip(*(ratios for _, ratios, _ in rows), strict=True))
    longest = max(longest for _, _, longest in rows)
    return {"operations": len(rows), "x CPU": cpu, "x commands": commands, "x bytes": moved, "longest ms": longest}


if __name__ == "__main__":
    sizes(*sys.argv[1:])
