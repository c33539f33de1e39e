"""Mixed runs under a seeded plan of faults: `python -m tests.faults.chaos --help`.

Redis, the workers and the SDK are real. The model behind the SDK is scripted. The seed fixes the runs, the faults and
the model's errors, but not how the processes are scheduled.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agentq import AgentqError, Client, Unavailable
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings
from agentq.store.schema import ARCHIVE_STEP
from agentq.testing import MessagesServer, ScriptedModel
from tests.faults import chaos_agents, chaos_audit, chaos_jobs
from tests.faults.chaos_model import ChaosModel
from tests.faults.rig import NO_LOSS
from tests.support.fleet import Fleet
from tests.support.leaks import keys_without_expiry
from tests.support.waiting import until

FAULTS = ("kill", "freeze", "drain", "restart_redis", "drop_connections")
WORKERS = 3
RUNS_PER_ROUND = 40
# With the archive, most runs have left Redis by the time that they are audited.
RETENTION = 5
PATIENCE = 120
# Recovery may take a lease, and this much more for the sweep and for the work itself.
RECOVERY_MARGIN = 5
_ARCHIVED = """
    SELECT status, (SELECT count(*) FROM agentq_model_calls c WHERE c.namespace = r.namespace AND c.run_id = r.run_id)
    FROM agentq_runs r WHERE namespace = ? AND run_id = ?
"""


@dataclass
class Report:
    lease: float
    runs: int
    kinds: Counter = field(default_factory=Counter)
    from_archive: int = 0
    faults: Counter = field(default_factory=Counter)
    recoveries: list[float] = field(default_factory=list)
    copy_recoveries: list[float] = field(default_factory=list)
    model_errors: int = 0
    calls: int = 0
    lost: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    recorded_repeats: int = 0
    unrecorded_repeats: int = 0
    crashes: int = 0
    leaks: list[str] = field(default_factory=list)

    @property
    def is_sound(self):
        return not (self.lost or self.wrong or self.recorded_repeats or self.crashes or self.leaks)

    def __str__(self):
        rows = {
            "runs": self.runs,
            "kinds": ", ".join(f"{count} {name}" for name, count in sorted(self.kinds.items())),
            "read from the archive": self.from_archive,
            "faults": ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in sorted(self.faults.items())),
            "model errors": self.model_errors,
            "tool and model calls": self.calls,
            "runs lost": len(self.lost),
            "wrong answers": len(self.wrong),
            "recorded steps repeated": self.recorded_repeats,
            "unfinished calls repeated": self.unrecorded_repeats,
            "workers that fell over": self.crashes,
            "keys left without expiry": len(self.leaks),
            "recovery, median": f"{statistics.median(self.recoveries):.1f} s",
            "recovery, worst": f"{max(self.recoveries):.1f} s (lease {self.lease:g} s)",
            "archive's recovery, worst": f"{max(self.copy_recoveries):.1f} s",
        }
        problems = (*self.lost, *self.wrong, *self.leaks)[:20]
        return "\n".join([*(f"{name:<27}{value}" for name, value in rows.items()), *problems])


class Chaos:
    def __init__(self, folder, runs, seed, lease=None, say=lambda line: None, archive=True, fresh=True):
        self.folder, self.seed, self.lease, self.say = folder, seed, lease, say
        self.fresh = fresh
        self.archive = folder / "archive.sqlite" if archive else None
        self.random, self.model = random.Random(seed), ChaosModel(seed)
        self.report = Report(lease or Settings.model_fields["lease_seconds"].default, runs)
        self.jobs, self.untended, self.kinds, self.ended_on_purpose = [], [], [], set()
        self.thaws = []

    def run(self):
        with ExitStack() as stack:
            self.redis = stack.enter_context(RedisServer(self.folder / "redis", durable=True, options=NO_LOSS))
            api = stack.enter_context(MessagesServer(ScriptedModel(default=self.model.reply), delta_seconds=0.05))
            self.fleet = fleet = Fleet(self.redis.url, self.folder, fresh=self.fresh)
            stack.callback(fleet.client.close)
            stack.callback(lambda: [worker.kill() for worker in fleet.workers])
            shared = {"files_url": str(self.folder / "files")}
            if self.archive:
                shared["archive_url"] = f"sqlite:///{self.archive}"
                fleet.configure(run_retention_seconds=RETENTION, thread_retention_seconds=RETENTION)
            self.client = stack.enter_context(Client(self.redis.url, namespace=fleet.namespace, **shared))
            fleet.configure(lease_seconds=self.lease or "", message_batch_seconds=0.5, **shared)
            environment = api.environment | {"TEST_SEED": str(self.seed)}
            fleet.start("tests.faults.chaos_worker", count=WORKERS, environment=environment)
            rounds, deck = max(self.report.runs // RUNS_PER_ROUND, len(FAULTS)), []
            for number in range(rounds):
                deck = deck or self.random.sample(FAULTS, len(FAULTS))
                faults = [deck.pop(), *([self.random.choice(FAULTS)] if self.random.random() < 0.3 else [])]
                self.play_round(range(number, self.report.runs, rounds), faults)
                self.say(f"{number + 1}/{rounds}  {' and '.join(faults)}: {self.report.recoveries[-1]:.1f} s")
            self.audit()
            self.report.wrong += api.refusals
        return self.report

    def play_round(self, numbers, faults):
        """Submits most of the round's runs, strikes while they are under way, and submits the rest at once."""
        before = len(numbers) * 3 // 4
        jobs = [self.submit(number) for number in numbers[:before]]
        time.sleep(self.random.uniform(0.2, 1))
        for job in jobs:
            _patiently(job.meddle)
        for fault in faults:
            getattr(self, fault)()
            self.report.faults[fault] += 1
        # On a thread of its own, since a submit may have to wait for the archive.
        with ThreadPoolExecutor(1) as pool:
            timing = pool.submit(self.time_recovery, time.monotonic(), self.owed())
            for job in jobs + [self.submit(number) for number in numbers[before:]]:
                _patiently(job.meddle)
            timing.result()
        while self.thaws:
            self.thaws.pop().join()
        self.tend()

    def time_recovery(self, struck, owed):
        # A worker that is frozen in a copy keeps SQLite's one write lock until it thaws, so copies are timed apart.
        of_runs = {address for address in owed if not address.endswith(f" {ARCHIVE_STEP}".encode())}
        for steps, times in ((of_runs, self.report.recoveries), (owed, self.report.copy_recoveries)):
            self.wait_for(steps)
            times.append(time.monotonic() - struck)

    def submit(self, number):
        kinds = [*chaos_jobs.KINDS, *[chaos_jobs.Job] * len(chaos_jobs.KINDS)]
        self.kinds = self.kinds or self.random.sample(kinds, len(kinds))
        job = self.kinds.pop()(self, f"r{number}-")
        _patiently(job.submit)
        self.jobs.append(job)
        self.untended.append(job)
        self.report.kinds[job.kind] += 1
        return job

    def tend(self):
        self.untended = [job for job in self.untended if not _patiently(job.tend)]

    def notes(self, kind):
        path = self.folder / f"{kind}.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def owed(self):
        """The steps that are queued or running."""
        store = self.fleet.store
        lanes = _patiently(lambda: store.command("HKEYS", store.key("lanes")))
        indexes = [store.key("leases"), *(store.key("lane", lane.decode()) for lane in lanes)]
        return set(_patiently(lambda: store.command("ZUNION", len(indexes), *indexes)))

    def wait_for(self, steps):
        with suppress(AssertionError):
            until(lambda: steps.intersection_update(self.owed()) or not steps, timeout=PATIENCE)

    def signal_a_worker(self, sent):
        def all_are_up():
            ended = self.ended_on_purpose | {entry["child"] for entry in self.fleet.ledger.entries("worker ended")}
            started = [entry["pid"] for entry in self.fleet.ledger.entries("worker started")]
            return len(pids := [pid for pid in started if pid not in ended]) == WORKERS and pids

        place, pids = self.random.randrange(WORKERS), until(all_are_up, "every worker being up")
        os.kill(pids[place], sent)
        return pids[place]

    def kill(self):
        self.ended_on_purpose.add(self.signal_a_worker(signal.SIGKILL))

    def drain(self):
        self.ended_on_purpose.add(self.signal_a_worker(signal.SIGTERM))

    def freeze(self):
        pid = self.signal_a_worker(signal.SIGSTOP)

        def thaw():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

        self.thaws.append(threading.Timer(self.random.uniform(0.5, 1.5) * self.report.lease, thaw))
        self.thaws[-1].start()

    def restart_redis(self):
        self.redis.kill()
        time.sleep(self.random.choice([0, 0.2, 1.2]) * self.report.lease)
        self.redis.start()

    def drop_connections(self):
        for kind in ("normal", "pubsub"):
            _patiently(partial(self.fleet.store.command, "CLIENT", "KILL", "TYPE", kind))

    def audit(self):
        report, events, ends = self.report, [], defaultdict(list)
        with suppress(AssertionError):
            until(lambda: self.tend() or not (self.untended or self.unfinished()), timeout=PATIENCE)
        with suppress(AssertionError):  # Hooks and copies to the archive follow the runs' ends.
            until(lambda: not (self.owed() or keys_without_expiry(self.fleet.store)), timeout=PATIENCE)
        report.leaks = keys_without_expiry(self.fleet.store)
        report.from_archive = sum(
            not self.fleet.store.command("EXISTS", self.fleet.store.key("run", job.run.id)) for job in self.jobs
        )
        for call in self.notes("end"):
            ends[call["run"]].append(call)
        for job in self.jobs:
            try:
                problems = list(job.problems())
                for id in dict.fromkeys(event.run_id for event in job.events):
                    problems += self.problems_of_end(self.client.get(id), ends[id])
                report.wrong += [f"{job.run.id} ({job.kind}) {problem}" for problem in problems]
                events += job.events
            except (AgentqError, TimeoutError) as error:
                report.lost.append(f"{job.run.id} ({job.kind}): {error}")
        calls = self.notes("calls")
        report.calls, report.model_errors = len(calls), self.model.errors
        report.recorded_repeats, report.unrecorded_repeats = chaos_audit.repeats(calls, events, self.notes("failures"))
        ended = {entry["child"] for entry in self.fleet.ledger.entries("worker ended")}
        report.crashes = len(ended - self.ended_on_purpose)

    def problems_of_end(self, run, end_calls):
        info = run.info()
        if info.agent in chaos_agents.WITH_END_HOOK:
            holders = {info.agent, *info.handed_by}
            yield from chaos_audit.end_hooks(end_calls, info.status, holders, run.events(follow=False))
        if self.archive:
            with closing(sqlite3.connect(self.archive)) as database:
                rows = database.execute(_ARCHIVED, [self.fleet.namespace, run.id]).fetchall()
            yield from chaos_audit.archived(rows, info.status, len(run.model_calls()))

    def unfinished(self):
        return any(self.client.runs(status=status, limit=1).runs for status in ("queued", "running", "waiting"))


def _patiently(call):
    def attempt():
        with suppress(Unavailable):
            return [call()]

    return until(attempt, "Redis being back")[0]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.chaos", description=__doc__.partition("\n")[2])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease", type=float, help="in seconds, in place of the default")
    parser.add_argument("--no-archive", action="store_true", help="which also keeps the plain runs in format 1")
    options = parser.parse_args()
    if options.runs < 1 or (options.lease is not None and options.lease < 0.2):
        parser.error("--runs must be at least 1, and --lease at least 0.2")
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTQ_", "CELERY_", "OTEL_"))]:
        del os.environ[name]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    folder, began = Path(tempfile.mkdtemp(prefix="agentq-chaos-")), time.monotonic()
    say = partial(print, flush=True)
    report = Chaos(folder, options.runs, options.seed, options.lease, say, not options.no_archive).run()
    print(f"\n{'seed':<27}{options.seed}\n{report}\n{'took':<27}{time.monotonic() - began:.0f} s")
    if not report.is_sound or max(report.recoveries) > report.lease + RECOVERY_MARGIN:
        sys.exit(f"FAILED. The workers' logs and Redis's data are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
