"""Runs the benchmarks that are named, or all of them, and prints each one's figures as JSON."""

import json
import sys

from tests.bench import chat, failover, finding, growth, loop, spread, streams
from tests.bench.archive import archived_runs
from tests.bench.fairness import fairness
from tests.bench.peers import servers
from tests.bench.server_memory import server_memory
from tests.bench.sizes import sizes


def engines():
    medians = loop.compare({"agentq": loop.agentq, "bare Celery": loop.bare_celery} | servers.engines())
    return {f"{engine}: {name}": value for engine, figures in medians.items() for name, value in figures.items()}


ALL = (
    engines,
    *(spread.cpu_per_run, spread.tasks_per_round, spread.fan_out, spread.scaling, spread.in_flight),
    *(growth.long_runs, growth.backlog, growth.stored_runs, growth.start_up),
    *(streams.streamed_turn, streams.reading),
    *(chat.thread_pages, chat.tree_events),
    *(finding.finding_runs, finding.keyed_request),
    failover.replica_wait,
    server_memory,
    fairness,
    archived_runs,
    sizes,
)

known = {benchmark.__name__: benchmark for benchmark in ALL}
for name in sys.argv[1:] or known:
    if name not in known:
        sys.exit(f"No benchmark is named {name!r}. Known: {', '.join(known)}.")
    print(name, json.dumps({key: round(value, 3) for key, value in known[name]().items()}, indent=2), flush=True)
