"""Large runs, built straight in the store with no worker, and a meter for what the scripts then do."""

import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentq import Agent, App, Client
from agentq.store import catalogue, runs, steps
from agentq.store.records import Child, Progress
from agentq.store.schema import ROOT_STEP, Failure, Question, StepRecord
from agentq.store.sweeps import Sweeper


class Killed(BaseException):
    pass


@dataclass
class Work:
    """The commands of each script, and the bytes that Redis read and wrote."""

    scripts: list[int] = field(default_factory=list)
    commands: int = 0
    bytes: int = 0


def _figures(store):
    stats = store.redis.info("stats")
    return stats["total_commands_processed"], stats["total_net_input_bytes"] + stats["total_net_output_bytes"]


@contextmanager
def metered(store, killed_after=None):
    """With `killed_after`, the store's caller dies once so many scripts have run."""
    work, evaluate = Work(), store.evaluate

    def counting(*arguments, **options):
        if len(work.scripts) == killed_after:
            raise Killed
        before, _ = _figures(store)
        reply = evaluate(*arguments, **options)
        work.scripts.append(_figures(store)[0] - before)
        return reply

    store.evaluate, (commands, size) = counting, _figures(store)
    try:
        yield work
    finally:
        del store.evaluate
        work.commands, work.bytes = _figures(store)[0] - commands, _figures(store)[1] - size


class Grower:
    """Plays the workers of the agent `a`. No message is sent."""

    def __init__(self, redis_url, namespace=None, **settings):
        self.client = Client(redis_url, namespace=namespace or f"g{uuid.uuid4().hex[:8]}", **settings)
        self.store = self.client._core.store
        self.store._send = lambda wakeups: None
        self.listing = App(Agent("a")).runtime.listings["a"]
        catalogue.publish(self.store, [self.listing])

    def start(self):
        """Each run has a tenant of its own, so that its steps do not wait behind another's."""
        return self.client.submit("a", "go", tenant=uuid.uuid4().hex)

    def take(self, run, step=ROOT_STEP):
        claim = steps.look(self.store, run, step, uuid.uuid4().hex, "w")
        return steps.Committer(self.store, run, step, claim.step.token)

    def spread(self, run, kind, count, step=ROOT_STEP, asks="approval"):
        """Has a line of control start so many steps. Gives their ids, or those of their child runs."""
        parent, children = runs.load(self.store, run), []
        for slot in range(count):
            id = f"{step}.{slot}"
            child = Child(
                StepRecord(id=id, kind=kind, priority=0, name=kind, queue="q", slot=slot, asked=kind), "input"
            )
            child.run = self.listing.new_run(parent=parent, tenant=uuid.uuid4().hex) if kind == "run" else None
            child.question = Question(id=f"q{id}", kind=asks, name="pay") if kind == "ask" else None
            children.append(child)
        self.take(run, step).suspend(Progress(), children)
        return [child.run.id if child.run else child.step.id for child in children]

    def tree(self, leaves):
        """A run with three child runs, each with a third of the leaves as child runs of its own."""
        run = self.start()
        for middle in self.spread(run.id, "run", 3):
            self.spread(middle, "run", leaves // 3)
        return run

    def wide(self, calls):
        """A run with three branches, each with a third of the tool calls."""
        run = self.start()
        for branch in self.spread(run.id, "dispatch", 3):
            self.spread(run.id, "tool", calls // 3, branch)
        return run

    def fail(self, run, step):
        self.take(run, step).fail(Progress(), Failure(code="node_failed", message="It failed."))

    def sweep_until_idle(self):
        """As if the callers of all chores had been silent for long."""
        key = self.store.key("chores")
        for name in self.store.redis.zrange(key, 0, -1):
            self.store.redis.zadd(key, {name: 0})
        while Sweeper(self.store).sweep({"name": "w", "queues": "", "agents": "", "concurrency": 0}).more:
            pass
