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
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentq import AgentqError, Unavailable
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings
from agentq.testing import Fault, MessagesServer, ScriptedModel
from tests.faults import agents, chaos_audit
from tests.faults.rig import NO_LOSS
from tests.support.fleet import Fleet
from tests.support.leaks import keys_without_expiry
from tests.support.waiting import until

FAULTS = ("kill", "freeze", "drain", "restart_redis", "drop_connections")
WORKERS = 3
RUNS_PER_ROUND = 40
MODEL_ERROR_RATE = 0.05
PATIENCE = 120
# Recovery may take a lease, and this much more for the sweep and for the work itself.
RECOVERY_MARGIN = 5


@dataclass
class Report:
    lease: float
    runs: int
    faults: Counter = field(default_factory=Counter)
    recoveries: list[float] = field(default_factory=list)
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
        }
        problems = (*self.lost, *self.wrong, *self.leaks)[:20]
        return "\n".join([*(f"{name:<27}{value}" for name, value in rows.items()), *problems])


class Chaos:
    def __init__(self, folder, runs, seed, lease=None, say=lambda line: None):
        self.folder, self.seed, self.lease, self.say = folder, seed, lease, say
        self.random = random.Random(seed)
        self.report = Report(lease or Settings.model_fields["lease_seconds"].default, runs)
        self.expected, self.unapproved, self.asked, self.ended_on_purpose = {}, [], Counter(), set()
        self.thaws = []

    def run(self):
        with ExitStack() as stack:
            self.redis = stack.enter_context(RedisServer(self.folder / "redis", durable=True, options=NO_LOSS))
            api = stack.enter_context(MessagesServer(ScriptedModel(default=self.reply), delta_seconds=0.05))
            self.fleet = fleet = Fleet(self.redis.url, self.folder, fresh=True)
            stack.callback(fleet.client.close)
            stack.callback(lambda: [worker.kill() for worker in fleet.workers])
            fleet.configure(lease_seconds=self.lease or "")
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

    def reply(self, request):
        name, turn, answer = agents.follow(request)
        self.asked[name, turn] += 1
        dice = random.Random(f"{self.seed} {name} {turn} {self.asked[name, turn]}")
        time.sleep(dice.uniform(0, 0.3))
        if dice.random() >= MODEL_ERROR_RATE:
            return answer
        self.report.model_errors += 1
        begun = {"text": agents.OPENING}
        errors = [Fault(429, retry_after=0.5), Fault(529), Fault(500)]
        return dice.choice([*errors, Fault(kind="error_event", **begun), Fault(kind="disconnect", **begun)])

    def play_round(self, numbers, faults):
        """Submits most of the round's runs, strikes while they are under way, and submits the rest at once."""
        before = len(numbers) * 3 // 4
        for number in numbers[:before]:
            self.submit(number)
        time.sleep(self.random.uniform(0.2, 1))
        for fault in faults:
            getattr(self, fault)()
            self.report.faults[fault] += 1
        struck, owed = time.monotonic(), self.owed()
        for number in numbers[before:]:
            self.submit(number)
        with suppress(AssertionError):
            until(lambda: owed.intersection_update(self.owed()) or not owed, timeout=PATIENCE)
        self.report.recoveries.append(time.monotonic() - struck)
        while self.thaws:
            self.thaws.pop().join()
        self.approve()

    def submit(self, number):
        name = f"r{number}-"
        agent = self.random.choice(["parallel", "parallel", "sequential", "function", "nested"])
        rounds, results = [], []
        for turn in range(self.random.randint(1, 2)):
            kinds = self.random.choices(["work", "helper", "guarded"], [18, 1, 1], k=self.random.randint(1, 4))
            rounds.append([f"{kind}:{name}{turn}-{place}" for place, kind in enumerate(kinds)])
        for kind, _, call in (item.partition(":") for calls in rounds for item in calls):
            results.append(agents.answer(call) if kind == "helper" else f"{call} done")
        input, output = agents.script(name, *rounds), agents.OPENING + ", ".join(results)
        if agent == "nested":
            input, output = name, agents.nested_answer(name)
        run = _patiently(lambda: self.fleet.client.submit(agent, input, idempotency_key=name))
        self.expected[run] = output
        if "guarded" in input:
            self.unapproved.append(run)

    def approve(self):
        for run in self.unapproved:
            for item in run.pending():
                run.approve(item.id)
        self.unapproved = [run for run in self.unapproved if not run.status().ended]

    def owed(self):
        """The steps that are queued or running."""
        store = self.fleet.store
        lanes = _patiently(lambda: store.command("HKEYS", store.key("lanes")))
        indexes = [store.key("leases"), *(store.key("lane", lane.decode()) for lane in lanes)]
        return set(store.command("ZUNION", len(indexes), *indexes))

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
            self.fleet.store.command("CLIENT", "KILL", "TYPE", kind)

    def audit(self):
        client, report, events = self.fleet.client, self.report, []
        with suppress(AssertionError):
            until(lambda: self.approve() or not (self.unapproved or self.unfinished()), timeout=PATIENCE)
        for run, expected in self.expected.items():
            try:
                if (output := run.result(0)) != expected:
                    report.wrong.append(f"{run.id} gave {output!r} for {expected!r}")
                elif isinstance(output, str) and (text := list(run.text())[-1]) != output:
                    report.wrong.append(f"{run.id} streamed {text!r} for {expected!r}")
                for id in (run.id, *(child.id for child in client.runs(parent=run.id).runs)):
                    events += client.get(id).events(follow=False)
            except (AgentqError, TimeoutError) as error:
                report.lost.append(f"{run.id}: {error}")
        calls = [json.loads(line) for line in (self.folder / "calls.jsonl").read_text().splitlines()]
        report.calls = len(calls)
        report.recorded_repeats, report.unrecorded_repeats = chaos_audit.repeats(calls, events)
        ended = {entry["child"] for entry in self.fleet.ledger.entries("worker ended")}
        report.crashes = len(ended - self.ended_on_purpose)
        report.leaks = keys_without_expiry(self.fleet.store)

    def unfinished(self):
        return any(self.fleet.client.runs(status=status, limit=1).runs for status in ("queued", "running", "waiting"))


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
    options = parser.parse_args()
    if options.runs < 1 or (options.lease is not None and options.lease < 0.2):
        parser.error("--runs must be at least 1, and --lease at least 0.2")
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTQ_", "CELERY_", "OTEL_"))]:
        del os.environ[name]
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    folder, began = Path(tempfile.mkdtemp(prefix="agentq-chaos-")), time.monotonic()
    report = Chaos(folder, options.runs, options.seed, options.lease, lambda line: print(line, flush=True)).run()
    print(f"\n{'seed':<27}{options.seed}\n{report}\n{'took':<27}{time.monotonic() - began:.0f} s")
    if not report.is_sound or max(report.recoveries) > report.lease + RECOVERY_MARGIN:
        sys.exit(f"FAILED. The workers' logs and Redis's data are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
