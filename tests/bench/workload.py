"""The agent loop that every engine runs: three rounds of a model step and four parallel tools, then a model step."""

import statistics
import time

ROUNDS = 3
CALLS = 4
TEXT = "x" * 400
STEPS = ROUNDS * (1 + CALLS) + 1


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(run_many, runs):
    """`run_many(n)` submits n runs at once and returns when all have ended."""
    run_many(8)
    one_run = statistics.median(timed(lambda: run_many(1)) for _ in range(9))
    return {"runs_per_s": runs / timed(lambda: run_many(runs)), "one_run_ms": one_run * 1000}
