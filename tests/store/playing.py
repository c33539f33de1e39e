"""Plays the broker and the workers by hand on a real Redis, so that a test can judge by order and by counts."""

import itertools
import uuid
from dataclasses import dataclass

from agentq import Agent, App
from agentq.client import inspection
from agentq.settings import Settings
from agentq.store import runs, steps, submitting
from agentq.store.lines import lane_name
from agentq.store.records import Child, Claim, Progress
from agentq.store.schema import StepRecord
from agentq.store.store import Store
from agentq.store.sweeps import Sweeper


@dataclass
class Task:
    claim: Claim
    committer: steps.Committer
    in_chord: bool

    @property
    def name(self):
        """That of its run, without the number."""
        return self.claim.run.id.partition("-")[0]

    def succeed(self):
        assert self.committer.succeed(Progress(), "done")

    def finish(self):
        assert self.committer.finish(Progress(), "done", self.in_chord)

    def park(self, park):
        assert self.committer.park(Progress(), park)

    def start(self, *kinds, caps=lambda slot: {}, run=None):
        step, children = self.claim.step, []
        for slot, kind in enumerate(kinds):
            id = f"{step.id}.{uuid.uuid4().hex[:8]}"
            child = StepRecord(id=id, kind=kind, priority=0, name=kind, queue=step.queue, slot=slot, asked=kind)
            child.caps = caps(slot)
            children.append(Child(child, "input", run=run))
        assert self.committer.suspend(Progress(), children)


class Stage:
    def __init__(self, redis_url, **options):
        settings = Settings(redis_url=redis_url, namespace=f"p{uuid.uuid4().hex[:8]}", lease_seconds=3600)
        self.store = Store(settings, self._post)
        self.redis, self.key = self.store.redis, self.store.key
        self.listing = App(Agent("a"), namespace=settings.namespace, **options).runtime.listings["a"]
        self.messages, self.numbers = [], itertools.count()
        self.sweeper = Sweeper(self.store)

    def _post(self, wakeups):
        self.messages += wakeups
        # The scripts look at the lengths of the broker's lists.
        self.store.commands(("LPUSH", lane_name(each.queue, each.priority), "{}") for each in wakeups)

    def submit(self, name, count=1, **options):
        made = [
            self.listing.new_run(f"{name}-{next(self.numbers)}", fingerprint="same", **options) for _ in range(count)
        ]
        submitting.submit_all(self.store, [submitting.Submission(run, "input") for run in made])
        return [run.id for run in made]

    def pop(self):
        """The first message of the first priority that has any."""
        message = min(self.messages, key=lambda each: each.priority)
        self.messages.remove(message)
        self.redis.rpop(lane_name(message.queue, message.priority))
        return message

    def take(self):
        """None if no message leads to a step."""
        while self.messages:
            message, token = self.pop(), uuid.uuid4().hex
            address = message.run, message.step
            if message.kind == "dispatch":
                claim = steps.look(self.store, *address, token, "w")
            else:
                claim = steps.claim(self.store, *address, token, "w", {})
            if claim:
                return Task(claim, steps.Committer(self.store, *address, claim.step.token), False)
        return None

    def tasks(self, most=None):
        return itertools.islice(iter(self.take, None), most)

    def sweep(self):
        presence = {"name": "w", "queues": self.listing.queue, "agents": "a", "concurrency": 1}
        while self.sweeper.sweep(presence).more:
            pass

    def ring(self):
        """A sweep at which every timer, and every look at a line, is due."""
        for index in map(self.key, ("timers", "lines")):
            self.store.commands(("ZADD", index, 1, member) for member in self.redis.zrange(index, 0, -1))
        self.sweep()

    def waits(self, id):
        return [wait.code for wait in inspection.waits(self.store, runs.load(self.store, id))]

    def traces(self):
        """All that is stored of lines, reservations and timers."""
        patterns = ("limit:*", "lines", "windows", "timers", "lane:*")
        return [key for pattern in patterns for key in self.redis.scan_iter(f"{self.key.namespace}:{pattern}", 5000)]

    def commands_for(self, work):
        def total():
            return sum(figures["calls"] for figures in self.redis.info("commandstats").values())

        before = total()
        work()
        return total() - before
