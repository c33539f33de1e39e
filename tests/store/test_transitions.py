"""The store's transitions in any order, on a real Redis. The test plays the workers, the broker and the clock."""

import itertools
import json
import os
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from agentq import Agent, App, Conflict
from agentq.core.signals import Misfit, Park
from agentq.settings import Settings
from agentq.store import controls, runs, steps, submitting
from agentq.store.records import Child, Progress
from agentq.store.schema import PRIORITY_SEPARATOR, ROOT_STEP, Failure, Question, StepRecord
from agentq.store.store import Store
from agentq.store.sweeps import Sweeper
from tests.support.leaks import ENDED, keys_without_expiry

HOUR = 3_600_000
picks = st.integers(0, 50)
CHILDREN = st.lists(
    st.sampled_from(["tool", "tool", "capped", "node", "dispatch", "ask", "sleep", "run"]), min_size=1, max_size=3
)
PARKS = {
    "park": Park("retry", 3600, "a failure", "failures"),
    "rate": Park("rate_limit", 1, "the rate", model="m", cost=500),
    "misfit": Misfit("a deploy"),
}
COMMITS = st.sampled_from(["finish", "suspend", "suspend", "suspend", "record", "hand back", "fail", *PARKS])
# A wide fan-out fills a window.
CHILDREN = CHILDREN | st.sampled_from([["node"] * 10, ["capped"] * 4])


@dataclass
class Taken:
    committer: steps.Committer
    in_chord: bool

    @property
    def address(self):
        return self.committer.run, self.committer.step


class Machine(RuleBasedStateMachine):
    """The rules have no preconditions. Ties on Redis's clock fall either way, and must not change what is drawn."""

    def __init__(self, redis_url, listing, seen):
        super().__init__()
        # With a lease of an hour, nothing expires unless a rule makes it.
        given = Settings(redis_url=redis_url, namespace=f"m{uuid.uuid4().hex[:8]}", lease_seconds=3600)
        self.store = Store(given, self.post)
        self.listing, self.seen = listing, seen
        self.numbers = itertools.count(1)
        self.ids, self.messages, self.taken = [], [], []
        self.tokens = {}  # For each step, the one token that should count.
        self.finished, self.outcomes, self.limits = set(), {}, set()

    @initialize(kinds=CHILDREN)
    def begin_with_a_fan_out(self, kinds):
        self.submit(None, None, False)
        self.work_without_a_fault(0, "suspend", ["tool", "node", *kinds], in_sequence=False)

    def post(self, wakeups):
        # A chord's body may come at any time.
        self.messages += [*wakeups, *dict.fromkeys(wakeup.body for wakeup in wakeups if wakeup.body)]

    @rule(thread=st.sampled_from([None, "t"]), tenant=st.sampled_from([None, "capped"]), batch=st.booleans())
    def submit(self, thread, tenant, batch):
        if len(self.ids) - len(self.outcomes) >= 3 or len(self.ids) >= 8:
            return
        place = {"batch": "b", "fingerprint": "same"} if batch else {"thread": thread}
        run = self.listing.new_run(f"run{next(self.numbers)}", tenant=tenant, **place)
        submitting.submit(self.store, submitting.Submission(run, "input"))
        self.ids.append(run.id)

    @rule(pick=picks, fate=st.sampled_from(["once", "once", "twice", "lost"]), worker=st.sampled_from("ab"))
    def deliver(self, pick, fate, worker):
        if not self.messages:
            return
        message = self.messages[pick % len(self.messages)]
        if fate != "twice":
            self.messages.remove(message)
        if fate != "lost":
            self.take(message, worker)

    def take(self, message, worker):
        address, token = (message.run, message.step), f"token{next(self.numbers)}"
        before = self.steps_of(message.run).get(message.step, {})
        if message.kind == "dispatch":
            claim = steps.look(self.store, *address, token, worker)
        else:
            claim = steps.claim(self.store, *address, token, worker, {"a": "1"})
        if claim:
            assert before["state"] == "queued"
            assert address not in self.finished
            self.seen["takeover"] += self.tokens.get(address, claim.step.token) != claim.step.token
            self.tokens[address] = claim.step.token
            self.taken.append(Taken(steps.Committer(self.store, *address, claim.step.token), message.body is not None))
        elif self.steps_of(message.run).get(message.step, {}).get("wait_code") == "suspect":
            self.tokens.pop(address, None)
        return claim and self.taken[-1]

    @rule(pick=picks, how=COMMITS, kinds=CHILDREN, in_sequence=st.booleans())
    def work_as_version_0_1(self, pick, how, kinds, in_sequence):
        """Its claim keeps the step's place in the window, which the step's record still lists."""
        if not self.messages:
            return
        message = self.messages.pop(pick % len(self.messages))
        had = self.steps_of(message.run).get(message.step, {}).get("holds", {})
        if taken := self.take(message, "a"):
            step = self.steps_of(message.run)[message.step]
            for id in had.keys() - step.get("holds", {}).keys():
                self.store.redis.hincrby(self.store.key("limit", id), "held:steps")
            self.store.redis.hset(self.store.key("steps", message.run), message.step, json.dumps(step | {"holds": had}))
            self.try_commit(taken, how, kinds, in_sequence)

    @rule(pick=picks, how=COMMITS, kinds=CHILDREN, in_sequence=st.booleans())
    def work_without_a_fault(self, pick, how, kinds, in_sequence):
        if not self.messages:
            return
        if taken := self.take(self.messages.pop(pick % len(self.messages)), "a"):
            self.try_commit(taken, how, kinds, in_sequence)

    @rule(pick=picks, how=COMMITS, kinds=CHILDREN, in_sequence=st.booleans())
    def commit(self, pick, how, kinds, in_sequence):
        """With any token that was ever given out, so most of these are late or repeated."""
        if not self.taken:
            return
        self.try_commit(self.taken[-1 - pick % len(self.taken)], how, kinds, in_sequence)

    @rule(pick=picks, worker=st.sampled_from("ab"))
    def fall_silent(self, pick, worker):
        """A worker takes a message, and says nothing for a lease. Another takes what the sweep sends."""
        if self.messages and self.take(self.messages.pop(pick % len(self.messages)), worker):
            sent = len(self.messages)
            self.expire(("leases",))
            for message in self.messages[sent:]:
                self.take(message, "b")

    def try_commit(self, taken, how, kinds=(), in_sequence=False):
        committer, before = taken.committer, self.snapshot()
        counts = self.tokens.get(taken.address) == committer.token
        match how:
            case "finish" if committer.step == ROOT_STEP:
                accepted = committer.succeed(Progress(), "output")
            case "finish":
                accepted = committer.finish(Progress(), "result", taken.in_chord)
            case "suspend":
                children = [self.child(committer, kind, slot) for slot, kind in enumerate(kinds)]
                in_sequence &= set(kinds) <= {"tool", "capped"}
                accepted = committer.suspend(Progress(), children, in_sequence)
                self.ids += [child.run.id for child in children if child.run and accepted]
            case "record":
                accepted = committer.record(Progress())
            case "park" | "rate" | "misfit":
                accepted = committer.park(Progress(), PARKS[how])
            case "hand back":
                steps.hand_back(self.store, committer.run, committer.step, committer.token)
                accepted = self.snapshot() != before
            case "fail":
                accepted = committer.fail(Progress(), Failure(code="node_failed", message="It failed."))
        assert accepted == counts
        self.seen[how if accepted else "refused"] += 1
        if not accepted:
            assert self.snapshot() == before
        elif how != "record":
            del self.tokens[taken.address]
        if accepted and how == "finish":
            assert taken.address not in self.finished
            self.finished.add(taken.address)
        self.void_tokens_of_ended_runs()

    def child(self, committer, kind, slot):
        id = f"{committer.step}.{next(self.numbers)}"
        caps, kind = ({"tool:capped": 1}, "tool") if kind == "capped" else ({}, kind)
        step = StepRecord(id=id, kind=kind, priority=0, name=kind, queue="q", slot=slot, asked=kind, caps=caps)
        step.timeout = HOUR if kind == "sleep" else None
        if kind == "run":
            return Child(
                step, "input", run=self.listing.new_run(f"run{id}", parent=runs.load(self.store, committer.run))
            )
        return Child(step, "input", Question(id=id, kind="approval", name="tool") if kind == "ask" else None)

    @rule(pick=picks)
    def renew(self, pick):
        if not self.taken:
            return
        taken = self.taken[-1 - pick % len(self.taken)]
        # A dispatcher holds no lease.
        if self.steps_of(taken.committer.run).get(taken.committer.step, {}).get("kind") != "dispatch":
            void, _ = steps.renew(self.store, {taken.committer.token: taken.address})
            assert bool(void) == (self.tokens.get(taken.address) != taken.committer.token)

    @rule(indexes=st.sampled_from([("leases",), ("timers",), ("lanes",), ("leases", "timers", "lanes")]))
    def expire(self, indexes):
        redis, key = self.store.redis, self.store.key
        for index in indexes:
            if index == "lanes":
                for lane in redis.hkeys(key("lanes")):
                    redis.hset(key("lanes"), lane, json.dumps({"passed": 1e13, "at": 0}))
            else:
                for member in redis.zrange(key(index), 0, -1):
                    redis.zadd(key(index), {member: 0})
        Sweeper(self.store).sweep({"name": "a"})

    @rule(pick=picks)
    def cancel(self, pick):
        if len(self.taken) < 4:
            return
        id = self.ids[pick % len(self.ids)]
        assert controls.cancel(self.store, id, "Cancelled.") == self.outcomes.get(id, "cancelled")
        self.void_tokens_of_ended_runs()

    @rule(pick=picks)
    def retry(self, pick):
        if "failed" not in self.outcomes.values():
            return
        failed = [id for id, status in self.outcomes.items() if status == "failed"]
        with suppress(Conflict):
            controls.retry(self.store, id := failed[pick % len(failed)], None)
            self.seen["retry"] += 1
            for revived in self.ids:
                if runs.top(self.store, runs.load(self.store, revived)).id == id:
                    self.outcomes.pop(revived, None)

    @rule()
    def approve(self):
        for id in self.ids:
            run = runs.load(self.store, id)
            for _, question in [] if run.parent else runs.questions(self.store, run):
                controls.answer(self.store, id, question.id, {"approved": True})
                before = self.snapshot()
                controls.answer(self.store, id, question.id, {"approved": True})
                assert self.snapshot() == before
                self.seen["approve"] += 1

    @invariant()
    def an_ended_run_stays_ended(self):
        for id, run in self.records().items():
            assert self.outcomes.get(id, run["status"]) == run["status"]
            if run["status"] in ENDED:
                self.outcomes[id] = run["status"]
                assert {step["state"] for step in self.steps_of(id).values()} <= {"stopped", "blocked"}

    @invariant()
    def an_unfinished_run_owes_something_or_waits_for_something(self):
        records = self.records()
        for id, run in records.items():
            if run["status"] not in ENDED:
                owed = self.steps_of(id)
                assert ROOT_STEP in owed
                assert run["active"] == sum(step["state"] in ("queued", "running") for step in owed.values())
                for step in owed.values():
                    assert self.will_move(run, step, owed, records), step

    @invariant()
    def every_reservation_and_every_place_in_a_line_is_that_of_a_step(self):
        reserved, lined = Counter(), set()
        for id in self.ids:
            for step in self.steps_of(id).values():
                reserved.update(step.get("holds", {}).keys())
                if "line" in step:
                    lined.add((step["line"], f"{id} {step['id']}"))
                    self.seen[step["line"].partition(":")[0]] += 1
        redis, key = self.store.redis, self.store.key
        self.limits |= reserved.keys() | {line for line, _ in lined}
        limits = sorted(self.limits)
        counts = self.store.commands(("HGET", key("limit", id), "held:steps") for id in limits)
        members = self.store.commands(("ZRANGE", key("limit_line", id), 0, -1) for id in limits)
        assert {id: int(count) for id, count in zip(limits, counts, strict=True) if int(count or 0)} == reserved
        assert {(id, each.decode()) for id, found in zip(limits, members, strict=True) for each in found} == lined
        assert {id.decode() for id in redis.zrange(key("lines"), 0, -1)} == {line for line, _ in lined}

    def line_will_move(self, id):
        """Without a sweep's look at it: a step will give a place back, or a timer will ring."""
        redis, key = self.store.redis, self.store.key
        cap, reserved, leader = redis.hmget(key("limit", id), "cap:steps", "held:steps", "leader")
        if not id.startswith(("group", "model", "trial")):
            return int(reserved) >= int(cap)
        run, step = leader.decode().split()
        step = self.steps_of(run)[step]
        if id.startswith("group"):
            return id in step["holds"] and self.line_will_move(step["line"])
        return step["line"] == id and redis.zscore(key("timers"), leader) is not None

    def will_move(self, run, step, owed, records):
        redis, key = self.store.redis, self.store.key

        def is_in(index):
            return redis.zscore(index, f"{run['id']} {step['id']}") is not None

        match step["state"]:
            case "queued":
                lane = step["queue"] + (f"{PRIORITY_SEPARATOR}{step['priority']}" if step["priority"] else "")
                return is_in(key("lane", lane)) and redis.hexists(key("lanes"), lane)
            case "running":
                return is_in(key("leases"))
            case "waiting" if "line" in step:
                return is_in(key("limit_line", step["line"])) and self.line_will_move(step["line"])
            case "waiting":
                return step["kind"] == "ask" or is_in(key("timers"))
            case "blocked" if step["kind"] == "run":
                return records[step["child"]]["status"] not in ENDED
            case "blocked" if step.get("pending"):
                return step["pending"] == sum(other.get("parent") == step["id"] for other in owed.values())
            case "blocked" if step["id"] == ROOT_STEP:
                return redis.lpos(key("thread_line", run["space"]), run["id"])
            case "blocked":
                return any(other.get("next") == step["id"] for other in owed.values())
        return False

    def teardown(self):
        """Whatever came before, the record alone is enough for one new worker to end every run."""
        try:
            self.messages.clear()
            for _ in range(60):
                self.expire(("leases", "timers", "lanes"))
                self.approve()
                while self.messages:
                    if taken := self.take(self.messages.pop(0), f"new{next(self.numbers)}"):
                        self.try_commit(taken, "finish")
                if all(run["status"] in ENDED for run in self.records().values()):
                    break
            assert {run["status"] for run in self.records().values()} <= set(ENDED)
            self.expire(())
            assert keys_without_expiry(self.store) == []
            assert list(self.store.redis.scan_iter(self.store.key("limit", "*"), 5000)) == []
        finally:
            self.store.close()

    def void_tokens_of_ended_runs(self):
        ended = {id for id, run in self.records().items() if run["status"] in ENDED}
        self.tokens = {address: token for address, token in self.tokens.items() if address[0] not in ended}

    def records(self):
        found = self.store.commands(("HGET", self.store.key("run", id), "record") for id in self.ids)
        return dict(zip(self.ids, map(json.loads, found), strict=True))

    def steps_of(self, id):
        return {step["id"]: step for step in map(json.loads, self.store.redis.hvals(self.store.key("steps", id)))}

    def snapshot(self):
        reads = (("HGETALL", "run"), ("HGETALL", "steps"), ("XLEN", "events"))
        return self.store.commands((read, self.store.key(name, id)) for id in self.ids for read, name in reads)


def test_no_order_of_transitions_commits_a_step_twice_revives_a_run_or_strands_one(redis_url):
    listing = App(Agent("a"), tenant_concurrency=1).runtime.listings["a"]
    seen = Counter()
    options = settings(max_examples=int(os.environ.get("TEST_EXAMPLES", 60)), stateful_step_count=50)

    run_state_machine_as_test(lambda: Machine(redis_url, listing, seen), settings=options)

    assert {"finish", "suspend", "park", "hand back", "fail", "refused", "takeover", "approve", "retry"} <= set(+seen)
    assert {"window", "group", "tenant", "tool", "model", "trial"} <= set(+seen)
