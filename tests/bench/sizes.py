"""Runs each public operation at a usual size and at ten times that: `python -m tests.bench.sizes [WORD]`.

Work that is linear has ratios near 10 or below, and work that grows with the square has ratios near 100. The longest
script is from Redis's slow log, at the larger size, and counts plain commands too. CPU is that of the client, Redis and
the worker together, which other work on the machine disturbs less than it does the time.
"""

import sys
import time
import uuid
from contextlib import contextmanager

import psutil

from agentq import Budget
from agentq.store import runs
from agentq.store.records import Progress
from agentq.store.schema import Failure
from tests.bench import rig
from tests.bench.size_agents import rows
from tests.support.fleet import Fleet
from tests.support.trees import Grower

COLUMNS = "{:<34}{:>8}{:>9}{:>9}{:>8}{:>8}{:>12}{:>9}{:>12}"


def trees(grower, size, measure):
    run = grower.tree(size)
    measure("info, child runs", run.info)
    measure("cancel, child runs", run.cancel)
    measure("export, child runs", run.export)
    measure("delete, child runs", run.delete)
    measure("cancel, tool calls", grower.wide(size).cancel)
    run = grower.start()
    failing, waiting = grower.spread(run.id, "dispatch", 2)
    grower.spread(run.id, "run", size // 3, waiting)
    measure("fail, child runs", lambda: grower.fail(run.id, failing))
    measure("retry, child runs", run.retry)
    run.cancel()


def approvals(grower, size, measure):
    run = grower.start()
    grower.spread(run.id, "ask", size)
    pending = measure("pending", run.pending)
    measure("approve, each", lambda: [run.approve(item.id) for item in pending[::2]])
    measure("deny, each", lambda: [run.deny(item.id) for item in pending[1::2]])
    run.cancel()


def questions(grower, size, measure):
    run = grower.start()
    grower.spread(run.id, "ask", size, asks="question")
    pending = run.pending()
    measure("answer, each", lambda: [run.answer(item.id, "Yes.") for item in pending])
    run.cancel()
    run = grower.start()
    grower.spread(run.id, "ask", size, asks="interrupt")
    measure("resume, interrupts", run.resume)
    run.cancel()


def branches(grower, size, measure):
    run = grower.start()
    measure("start, branches", lambda: grower.spread(run.id, "dispatch", size))
    run.cancel()


def threads(grower, size, measure):
    client, name = grower.client, uuid.uuid4().hex
    measure("submit, to a thread", lambda: [client.submit("a", row, thread=name) for row in rows(size)])
    measure("interrupt", lambda: client.submit("a", "Stop.", thread=name, if_busy="interrupt")).cancel()
    measure("thread history", client.thread(name).history)
    measure("thread export", client.thread(name).export)
    measure("thread delete", client.thread(name).delete)


def batches(grower, size, measure):
    client, tenant = grower.client, uuid.uuid4().hex
    batch = measure("submit_many", lambda: client.submit_many("a", rows(size), tenant=tenant, budget=Budget(tokens=9)))
    measure("runs, a page", lambda: client.runs(tenant=tenant, status="queued", limit=size // 10))
    measure("batch counts", batch.counts)
    measure("batch top_up", lambda: batch.top_up(Budget(tokens=9)))
    for id in runs.ids(grower.store, [f"batch:{batch.id}"])[: size // 10]:
        grower.take(id).fail(Progress(), Failure(code="node_failed", message="It failed."))
    measure("batch retry", batch.retry)
    measure("batch cancel", batch.cancel)
    measure("batch results", lambda: list(batch.results()))


def inputs(grower, size, measure):
    measure("submit, kilobytes of input", lambda: grower.client.submit("a", "".join(rows(5 * size)))).cancel()


def finished(client, agent, size):
    (run := client.submit(agent, size)).result(600)
    return run


def conversations(client, size, measure):
    run = finished(client, "talking", size)
    measure("history, turns", run.history)
    measure("events, turns", lambda: list(run.events()))
    measure("export, turns", run.export)
    measure("fork, turns", lambda: run.fork("2")).result(60)


def running(name, agent):
    return lambda client, size, measure: measure(name, lambda: finished(client, agent, size))


IN_THE_STORE = {
    "trees": (trees, 300),
    "approvals": (approvals, 100),
    "questions": (questions, 100),
    "branches": (branches, 100),
    "threads": (threads, 200),
    "batches": (batches, 1000),
    "inputs": (inputs, 700),
}
ON_A_WORKER = {
    "conversations": (conversations, 30),
    "output": (running("result, rows of output", "output"), 10_000),
    "fan_out": (running("tool calls at once", "fan_out"), 100),
    "parallel_map": (running("parallel_map, with storage", "mapping"), 100),
    "map": (running("ctx.map, child runs", "child_runs"), 1000),
    "checkpoints": (running("checkpoints of a growing list", "growing"), 60),
    "replay": (running("a function's tool calls in turn", "replay"), 20),
    "tool_loop": (running("a function's model and tool calls", "tool_loop"), 20),
}


@contextmanager
def metered(redis):
    """Gives a list, which afterwards has the seconds, the CPU seconds, the commands, the bytes and the longest ms."""

    def totals():
        stats = redis.info("stats")
        moved = stats["total_net_input_bytes"] + stats["total_net_output_bytes"]
        this = psutil.Process()
        cpu = time.process_time() + sum(sum(child.cpu_times()[:2]) for child in this.children(recursive=True))
        return time.perf_counter(), cpu, stats["total_commands_processed"], moved

    redis.slowlog_reset()
    figures, before = [], totals()
    yield figures
    figures += [end - start for start, end in zip(before, totals(), strict=True)]
    figures.append(max((entry["duration"] for entry in redis.slowlog_get(1000)), default=0) / 1000)


def compare(scenarios, subject, redis):
    for word, (scenario, usual) in scenarios.items():
        if sys.argv[1:] and word not in sys.argv[1:]:
            continue
        found = {}

        def measure(name, act, found=found):
            with metered(redis) as figures:
                result = act()
            found.setdefault(name, []).append(figures)
            return result

        for size in (usual, usual, 10 * usual):  # The first loads the scripts and the imports.
            scenario(subject, size, measure)
        for name, (_, small, large) in found.items():
            ratios = (f"{more / less:.1f}" for less, more in zip(small[:4], large[:4], strict=True))
            print(
                COLUMNS.format(name, 10 * usual, f"{large[0]:.2f}", f"{large[1]:.2f}", *ratios, f"{large[4]:.0f}"),
                flush=True,
            )


def main():
    print(COLUMNS.format("", "size", "seconds", "CPU", "x time", "x CPU", "x commands", "x bytes", "longest ms"))
    with rig.redis_server() as server:
        grower = Grower(server.url)
        with grower.client:
            grower.store.redis.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 1000)
            compare(IN_THE_STORE, grower, grower.store.redis)
        fleet = Fleet(server.url, server.folder, lease_seconds=10)
        (worker,) = fleet.start("tests.bench.size_agents")
        try:
            compare(ON_A_WORKER, fleet.client, fleet.store.redis)
        finally:
            worker.kill()
            fleet.client.close()


if __name__ == "__main__":
    main()
