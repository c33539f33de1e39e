"""The agent loop on agentq and on bare Celery, in alternating passes. The last line is JSON."""

import json
import os
import statistics
import subprocess
import sys

from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import TEXT, measure

RUNS = 300
PASSES = 3


def agentq():
    with rig.fleet(2) as fleet:

        def run_many(count):
            assert rig.run_all(fleet.client, count, job()) == [TEXT] * count

        return measure(run_many, RUNS)


def bare_celery():
    with rig.redis_server() as server:
        return figures_of([sys.executable, "-m", "tests.bench.bare_celery", str(RUNS)], BENCH_REDIS_URL=server.url)


def figures_of(command, **environment):
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True, timeout=900)
    return json.loads(done.stdout.splitlines()[-1])


def compare(engines, passes=PASSES):
    """Each engine's medians. A machine's speed drifts, so a ratio is taken within each pass."""
    seen = {name: [] for name in engines}
    for _ in range(passes):
        for name, engine in engines.items():
            seen[name].append(figures := engine())
            print(f"  {name}: {figures['runs_per_s']:.1f} runs/s, one run {figures['one_run_ms']:.0f} ms", flush=True)
    ours = seen["agentq"]
    return {
        name: {key: statistics.median(one[key] for one in figures) for key in figures[0]}
        | {
            "agentq_to_this": statistics.median(
                a["runs_per_s"] / b["runs_per_s"] for a, b in zip(ours, figures, strict=True)
            )
        }
        for name, figures in seen.items()
    }


if __name__ == "__main__":
    medians = compare({"agentq": agentq, "bare Celery": bare_celery}, passes=5)
    line = {key: medians["agentq"][key] for key in ("runs_per_s", "one_run_ms")}
    line["of_floor"] = medians["bare Celery"]["agentq_to_this"]
    print(json.dumps({name: round(value, 2) for name, value in line.items()}))
