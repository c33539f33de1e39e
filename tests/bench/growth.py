"""What must not grow with a run's length, the backlog or the number of stored runs."""

import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from agentq.store import catalogue, controls, runs, submitting
from agentq.store.store import Store
from agentq.store.sweeps import Sweeper
from tests.bench import rig
from tests.bench.agents import job
from tests.bench.workload import timed
from tests.support.waiting import until


def long_runs():
    """On one thread, so that a task's time holds none of another's work."""
    figures = {}
    with rig.fleet(1, "-c", "1") as fleet, rig.task_events(fleet) as heard:
        redis = fleet.store.redis
        for turns in (20, 200):
            run = fleet.client.submit("loop", job(turns, 1, "read"))
            run.result(600)
            texts = (part.text for message in run.history() for part in message.parts if hasattr(part, "text"))
            stored = sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter(f"*{run.id}*"))
            figures[f"memory_of_transcript_at_{turns}"] = stored / sum(map(len, texts))
            figures[f"bytes_a_turn_at_{turns}"] = stored / turns
        early, late = {"dispatch": [], "tool": []}, {"dispatch": [], "tool": []}
        for _ in range(3):
            heard.clear()
            rig.run_all(fleet.client, 1, job(205, 1, "read"))
            until(lambda: any("-> finish" in event.get("result", "") for event in heard))
            names = {event["uuid"]: event["name"] for event in heard if event["type"] == "task-received"}
            ended = [(names.get(event["uuid"], ""), event["runtime"]) for event in heard if "runtime" in event]
            for kind, each_turn in (("dispatch", 2), ("tool", 1)):
                seconds = [runtime for name, runtime in ended if kind in name]
                early[kind] += seconds[15 * each_turn : 25 * each_turn]
                late[kind] += seconds[195 * each_turn : 205 * each_turn]
    return figures | {
        f"{kind}_200_to_20": statistics.median(late[kind]) / statistics.median(early[kind]) for kind in early
    }


def backlog():
    """The time from a run's start to its end, with one-second model calls, while others wait behind it."""
    figures = {}
    for queued in (0, 500, 10_000):
        with rig.fleet(2) as fleet:
            rig.run_all(fleet.client, 8, job())
            for worker in fleet.workers:
                worker.freeze()
            # A worker that waits on its queue is handed one message even while it is frozen.
            time.sleep(1.5)
            submitted = [fleet.client.submit("loop", job(seconds=1)) for _ in range(max(queued, 1))]
            for worker in fleet.workers:
                worker.thaw()
            # Past the first wave, the fleet is full.
            watched = submitted[100:120] or submitted
            with rig.task_events(fleet) as heard:
                for run in watched:
                    run.result(600)
            infos = [run.info() for run in watched]
            figures[f"run_s_behind_{queued}"] = statistics.median(
                (i.ended_at - i.started_at).total_seconds() for i in infos
            )
            received = Counter(
                event["kwargs"]
                for event in heard
                if event["type"] == "task-received" and "dispatch" not in event["name"]
            )
            waiting = fleet.store.redis.llen(f"{fleet.namespace}.loop\x06\x163")
            extra = waiting - len(runs.ids(fleet.store, ["status:queued"]))
            figures["sent_twice"] = figures.get("sent_twice", 0) + max(extra, 0) + sum(n - 1 for n in received.values())
            for worker in fleet.workers:
                worker.kill()
            if queued:
                figures[f"sweep_ms_behind_{queued}"] = _typical(lambda: _sweep(fleet.store))
    return figures | {
        "10000_to_500": figures["run_s_behind_10000"] / figures["run_s_behind_500"],
        "10000_to_idle": figures["run_s_behind_10000"] / figures["run_s_behind_0"],
    }


def stored_runs():
    """Two servers, measured turn about. Their runs are submitted and cancelled with no worker up."""
    with rig.fleet(1) as few, rig.fleet(1) as many:
        calls = {}
        for fleet, count in ((few, 1000), (many, 100_000)):
            fleet.workers[0].kill()
            _fill(Store(fleet.store.settings, send=lambda wakeups: None), count)
            run = fleet.client.submit("loop", job())
            calls[count] = {
                "submit": lambda client=fleet.client: client.submit("loop", job()),
                "status": run.status,
                "list": lambda client=fleet.client: client.runs(status="cancelled"),
            }
        return {
            f"{name}_100000_to_1000": statistics.median(
                _typical(calls[100_000][name]) / _typical(call) for _ in range(9)
            )
            for name, call in calls[1000].items()
        }


def start_up():
    def seconds(*command):
        return statistics.median(
            timed(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(7)
        )

    return {
        "help_s": seconds(Path(sys.executable).with_name("agentq"), "--help"),
        "import_and_build_client_s": seconds(sys.executable, "-c", "from agentq import Client; Client()"),
        "import_client_s": seconds(
            sys.executable, "-c", "import sys; from agentq import Client; assert 'anthropic' not in sys.modules"
        ),
        "import_celery_s": seconds(sys.executable, "-c", "from celery import Celery"),
    }


def _typical(call):
    return statistics.median(timed(call) for _ in range(50)) * 1000


def _sweep(store):
    Sweeper(store).sweep({"name": "bench", "queues": "", "agents": "", "concurrency": 0})


def _fill(store, count):
    listing = catalogue.read(store, "loop")
    for _ in range(count):
        id, _ = submitting.submit(store, submitting.Submission(listing.new_run(), job()))
        controls.cancel(store, id, "Stored for a benchmark.")
    store.close()
