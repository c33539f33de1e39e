"""The kinds of work in a chaos run. Each submits itself, does its user's part, and says what went wrong."""

from contextlib import suppress
from functools import cached_property

from agentq import Conflict
from tests.faults import agents, chaos_audit
from tests.faults.chaos_agents import FORBIDDEN, steers_in


class Job:
    """One run with a known output. Any of its steps may be called again, after Redis was away."""

    kind = "tool loops"
    agent = "clerk"
    expected = None

    def __init__(self, chaos, name):
        self.chaos, self.client, self.random, self.name = chaos, chaos.client, chaos.random, name
        self.options = {}
        self.input = self.plan()

    def plan(self):
        """Gives the input, and sets what is expected."""
        self.agent = self.random.choice(["parallel", "parallel", "sequential", "function", "nested"])
        if self.agent == "nested":
            self.expected = agents.nested_answer(self.name)
            return self.name
        input, self.expected = self.scripted(self.name, work=18, helper=1, guarded=1)
        return input

    def scripted(self, name, **weights):
        """A script of one or two rounds of these tools, and its output."""
        rounds = []
        for turn in range(self.random.randint(1, 2)):
            kinds = self.random.choices(list(weights), list(weights.values()), k=self.random.randint(1, 4))
            rounds.append([f"{kind}:{name}{turn}-{place}" for place, kind in enumerate(kinds)])
        calls = [item.split(":") for calls in rounds for item in calls]
        results = [agents.answer(call) if kind == "helper" else f"{call} done" for kind, call in calls]
        self.calls = [call for _, call in calls]
        return agents.script(name, *rounds), agents.OPENING + ", ".join(results)

    def submit(self):
        self.run = self.client.submit(self.agent, self.input, idempotency_key=self.name, **self.options)

    def meddle(self):
        """Called just before a fault, and just after it."""

    def tend(self):
        """Called between rounds, until it gives True: nothing more is needed of the user."""
        if "guarded" not in self.input:
            return True
        for item in self.run.pending():
            self.run.approve(item.id)
        return self.run.status().ended

    def tops(self):
        """The runs that it submitted, without those that joined another."""
        return [self.run]

    @cached_property
    def events(self):
        return [event for run in self.tops() for event in run.events(follow=False, children=True)]

    def problems(self):
        if (output := self.run.result(0)) != self.expected:
            yield f"gave {output!r} for {self.expected!r}"
        elif isinstance(output, str) and (text := list(self.run.text())[-1]) != output:
            yield f"streamed {text!r} for {output!r}"


class Pipeline(Job):
    kind, agent = "ctx.run and ctx.map", "pipeline"

    def plan(self):
        plans = [self.scripted(f"{self.name}c{number}-", work=1) for number in range(self.random.randint(2, 4))]
        self.expected = [output for _, output in plans]
        return [script for script, _ in plans]

    def problems(self):
        yield from super().problems()
        children = self.client.runs(parent=self.run.id).runs
        yield from chaos_audit.differs("child runs", len(children), len(self.input))
        runs = [self.run, *(self.client.get(child.id) for child in children)]
        own = [event for run in runs for event in run.events(follow=False)]
        place = self.random.randrange(len(self.events))
        rest = self.run.events(follow=False, children=True, after=self.events[place].cursor)
        yield from chaos_audit.tree_stream(own, [*self.events[: place + 1], *rest])


class Cancelled(Job):
    """It cannot end by itself, since nobody approves its last call."""

    kind = "cancels"

    def plan(self):
        return agents.script(self.name, [f"{self.name}0"], [f"guarded:{self.name}1"])

    def meddle(self):
        if self.random.random() < 0.5:
            self.run.cancel()

    def tend(self):
        return self.run.cancel()

    def problems(self):
        return chaos_audit.differs("status", self.run.status(), "cancelled")


class Files(Job):
    kind = "files"

    def plan(self):
        self.given = self.random.randbytes(self.random.choice([10, 100_000]))
        self.options = {"files": {"given.txt": self.given}}
        input, self.expected = self.scripted(self.name, filed=1)
        return input

    def problems(self):
        yield from super().problems()
        wanted = {"given.txt": self.given} | {f"{call}.txt": self.given + call.encode() for call in self.calls}
        yield from chaos_audit.differs(
            "files", {name: self.run.files.read(name) for name in self.run.files.list()}, wanted
        )


class Deferred(Job):
    kind = "deferred tools"

    def plan(self):
        input, self.expected = self.scripted(self.name, deferred=1)
        return input

    def notes(self):
        return [note for note in self.chaos.notes("deferred") if note["run"] == self.run.id]

    def meddle(self):
        for note in self.notes():
            self.client.complete(note["token"], f"{note['name']} done")

    def tend(self):
        if not (ended := self.run.status().ended):
            self.meddle()
        return ended

    def problems(self):
        yield from super().problems()
        yield from chaos_audit.deferrals(self.notes(), self.events)


class Paused(Job):
    """Its last call is approved while it is paused, and must wait for the resume."""

    kind = "pauses"
    state = "new"

    def plan(self):
        self.expected = agents.answer(f"{self.name}0", f"{self.name}1")
        return agents.script(self.name, [f"{self.name}0"], [f"guarded:{self.name}1"])

    def meddle(self):
        if self.state == "new":
            self.run.pause()
            self.state = "paused"

    def tend(self):
        if self.state == "tended":
            with suppress(Conflict):  # The reply to an earlier one was lost.
                self.run.resume()
        self.meddle()
        self.state = "tended" if self.state == "paused" else "resumed"
        return super().tend()

    def problems(self):
        yield from super().problems()
        yield from chaos_audit.pause(self.events)


class Handoff(Job):
    """Goes to billing, and perhaps back. The next turn must go to whichever had it last."""

    kind, agent = "handoffs", "triage"

    def plan(self):
        self.options = {"thread": self.name}
        self.route = ["triage", "billing", "triage"][: self.random.randint(2, 3)]
        rounds = [[f"signed:{self.name}{place}", f"transfer_to_{to}:"] for place, to in enumerate(self.route[1:])]
        self.expected = agents.answer(*(f"{self.name}{place} by {by}" for place, by in enumerate(self.route)))
        return agents.script(self.name, *rounds, [f"signed:{self.name}{len(rounds)}"])

    def submit(self):
        super().submit()
        name = f"{self.name}next"
        self.next = self.client.submit(
            "triage", agents.script(name, [f"signed:{name}"]), idempotency_key=name, **self.options
        )

    def tops(self):
        return [self.run, self.next]

    def problems(self):
        yield from super().problems()
        yield from chaos_audit.differs(
            "handoffs", [e.to for e in self.events if e.type == "handed_off"], self.route[1:]
        )
        wanted = agents.answer(f"{self.name}next by {self.route[-1]}")
        yield from chaos_audit.differs("the next turn", self.next.result(0), wanted)


class Steered(Handoff):
    """Steers come at any point of such a run or after its end. A hook refuses some."""

    kind = "steers"
    unsent = None

    def plan(self):
        self.steers = {}
        return super().plan()

    def submit(self):
        Job.submit(self)
        self.meddle()

    def meddle(self):
        word = self.random.choices(["fine", FORBIDDEN], [5, 1])[0]
        text = self.unsent = self.unsent or f"<steer {self.name}{len(self.steers)} {word}>"
        self.steers[text] = self.client.submit("triage", text, idempotency_key=text, if_busy="steer", **self.options)
        self.unsent = None

    def tops(self):
        return [self.run, *(steer for steer in self.steers.values() if not steer.info().joined)]

    def problems(self):
        yield from Job.problems(self)
        for text, steer in self.steers.items():
            if FORBIDDEN in text:
                yield from chaos_audit.differs(text, (error := steer.info().error) and error.code, FORBIDDEN)
            else:
                yield from chaos_audit.differs(text, steer.result(0), self.expected)
        kept = steers_in(self.client.thread(self.name).history())
        allowed = [text for text in self.steers if FORBIDDEN not in text]
        yield from chaos_audit.steers(allowed, kept, self.chaos.model.steers_heard[self.name])


class Batched(Job):
    kind, agent = "batched calls", "batched"

    def plan(self):
        input, self.expected = self.scripted(self.name, work=1)
        return input

    def answers(self):
        """The models that answered each turn."""
        return [models for (name, _), models in self.chaos.model.answered.items() if name == self.name]

    def problems(self):
        yield from super().problems()
        paid = sum(map(len, self.answers()))
        yield from chaos_audit.differs("replies paid for", paid, len(self.answers()))
        yield from chaos_audit.differs("replies billed", self.run.info().model_calls, paid)


class Fallback(Batched):
    kind, agent = "fallbacks", "fallback"

    def problems(self):
        yield from Job.problems(self)
        named = [message.model for message in self.run.history() if message.role == "assistant"]
        yield from chaos_audit.authors(named, self.answers())


KINDS = (Pipeline, Cancelled, Files, Deferred, Paused, Handoff, Steered, Steered, Batched, Fallback)
"""These make up half of the runs, and `Job` itself the other half."""
