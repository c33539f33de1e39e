"""How work spreads over workers. Each function gives its figures."""

import statistics
import threading
from pathlib import Path

from agentq.testing import MessagesServer, ScriptedModel
from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import timed
from tests.support.waiting import events_of, until


def tasks_per_round():
    """On one worker, whose events come in order."""
    with rig.fleet(1) as fleet, rig.task_events(fleet) as heard:

        def tasks(rounds, calls):
            run = fleet.client.submit("loop", job(rounds, calls))
            run.result(60)
            until(lambda: any("-> finish" in event.get("result", "") for event in heard))
            count = sum(event["type"] == "task-received" for event in heard)
            heard.clear()
            return count

        return {f"tasks_for_{calls}_calls": tasks(3, calls) - tasks(2, calls) for calls in (4, 16)}


def cpu_per_run(runs=300):
    with rig.fleet(1) as fleet:
        rig.run_all(fleet.client, 8, job())
        reads = fleet.store.redis.info("stats")["total_reads_processed"]
        with rig.cpu_of(fleet) as used:
            rig.run_all(fleet.client, runs, job())
        reads = fleet.store.redis.info("stats")["total_reads_processed"] - reads
        return {f"{name}_ms": millis / runs for name, millis in used.items()} | {"round_trips": reads / runs}


def fan_out():
    with rig.fleet(4) as fleet:

        def seconds(calls):
            return statistics.median(
                timed(lambda: rig.run_all(fleet.client, 1, job(1, calls, "second"))) for _ in range(5)
            )

        seconds(64)
        one, many = seconds(1), seconds(64)
        return {"one_tool_s": one, "64_tools_s": many, "ratio": many / one}


def scaling():
    """Runs of a one-second model call, a one-second tool and another such model call, on workers of eight threads."""
    rates = {}
    for workers in (1, 2, 4, 8):
        with rig.fleet(workers, "-c", "8") as fleet:
            rig.run_all(fleet.client, 8 * workers, job(1, 1))
            runs = 32 * workers
            rates[workers] = runs / timed(lambda: rig.run_all(fleet.client, runs, job(1, 1, "second", 1)))  # noqa: B023
    return {f"runs_per_s_on_{count}": rate for count, rate in rates.items()} | {
        "least_of_linear": min(rate / (count * rates[1]) for count, rate in rates.items())
    }


def in_flight(calls=1000):
    """The server holds every call until all are open, and for two leases more."""
    release = threading.Event()
    model = ScriptedModel(default=lambda request: release.wait(300) and "Done.")
    with MessagesServer(model) as server, rig.fleet(2, "-c", str(calls // 2), environment=server.environment) as fleet:
        runs = [fleet.client.submit("sdk", "Hello") for _ in range(calls)]
        until(lambda: len(server.requests) >= calls, "every call being open", timeout=240)
        release.wait(20)
        connections = fleet.store.redis.info("clients")["connected_clients"]
        release.set()
        assert [run.result(300) for run in runs] == ["Done."] * calls
        return {
            "worker_peak_mb": max(_peak_megabytes(worker.pid) for worker in fleet.workers),
            "redis_connections": max(connections, fleet.store.redis.info("clients")["connected_clients"]),
            "leases_lost": sum(len(events_of(run, "step_retried")) for run in runs),
            "calls_repeated": len(server.requests) - calls,
        }


def _peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
