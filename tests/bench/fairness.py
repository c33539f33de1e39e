"""A new interactive run beside a flood. Every step sleeps for 100 ms, and one worker runs both."""

import statistics
import time

from agentq import Status
from agentq.store import figures
from tests.bench import rig
from tests.bench.workload import timed

FLOOD = 10_000
SLOTS = 16
STEPS = 3


def fairness(seconds=5, rounds=3):
    """The flood's rate is taken alone and beside one interactive run after another, in alternating spells."""
    floods = {
        "batch": lambda client: client.submit_many("countdown", [STEPS] * FLOOD, tenant="large"),
        "tenant": lambda client: [client.submit("countdown", STEPS, tenant="large") for _ in range(FLOOD)],
    }
    return {
        f"{name}: {figure}": value
        for name, flood in floods.items()
        for figure, value in _beside(flood, seconds, rounds).items()
    }


def _beside(flood, seconds, rounds):
    with rig.fleet(0) as fleet:
        fleet.start("tests.bench.countdown", "-c", str(SLOTS))

        def interactive(steps):
            return timed(lambda: fleet.client.submit("countdown", steps, tenant="small").result(60))

        def steps_done():
            counts = figures.counters(fleet.store)["countdown"]
            return sum(count for name, count in counts.items() if name.startswith("steps:node:"))

        def spell(with_runs):
            """Gives the flood's steps a second."""
            before, began, own = steps_done(), time.perf_counter(), 0
            while time.perf_counter() < began + seconds:
                for steps in busy if with_runs else ():
                    busy[steps].append(interactive(steps))
                    own += steps
                time.sleep(0.1)
            return (steps_done() - before - own) / (time.perf_counter() - began)

        busy = {1: [], STEPS: []}
        idle = {steps: statistics.median(interactive(steps) for _ in range(7)) for steps in busy}
        flood(fleet.client)
        rates = [(spell(with_runs=False), spell(with_runs=True)) for _ in range(rounds)]
        assert figures.runs_by_status(fleet.store)[Status.QUEUED] > SLOTS, "The flood ended too soon."
        alone, beside = map(statistics.mean, zip(*rates, strict=True))
        found = {"flood_steps_per_s_alone": alone, "flood_rate_ratio": beside / alone}
        for steps, times in busy.items():
            found[f"{steps}_step_idle_ms"] = idle[steps] * 1000
            found[f"{steps}_step_median_ratio"] = statistics.median(times) / idle[steps]
            found[f"{steps}_step_worst_ratio"] = max(times) / idle[steps]
        return found
