"""A step's journal. Each context call takes the next slot, and a step that is entered again reads them back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from pydantic import ValidationError

from agentq import telemetry
from agentq.blueprint import Blueprint
from agentq.context.history import History
from agentq.context.scope import Cursor, Options
from agentq.engine import caught, children, model_call
from agentq.engine.attempt import Attempt
from agentq.errors import ConfigError, RunFailed, describe
from agentq.llm.messages import Message, Reply, ToolCall, ToolResult
from agentq.llm.model import ModelRequest
from agentq.loop import on_shared_loop
from agentq.signals import Misfit, Signal, Suspend
from agentq.store.records import Child, Question
from agentq.values import Json, ValueType, digest

if TYPE_CHECKING:
    from agentq.context.base import ReadContext

T = TypeVar("T")

# Slot 0 is for what a `before_` hook made of the input, so that adding a hook moves no other slot.
_FIRST_SLOT = 1


class Journal:
    def __init__(self, attempt: Attempt, version: str, in_main_line: bool = False) -> None:
        self.attempt = attempt
        self.history: History | None = None
        self._version = version
        self._in_main_line = in_main_line
        self._recorded = attempt.claim.journal
        self._end = max(self._recorded, default=0) + 1
        self._next = _FIRST_SLOT
        self._caught: list[tuple[int, str, Json]] = []
        self._stopped: BaseException | None = None
        self._busy = False

    @property
    def replaying(self) -> bool:
        return self._next < self._end

    def comes_next(self, kind: str) -> bool:
        """Whether an earlier attempt recorded a call of this kind at this point."""
        return self._next in self._recorded and self._recorded[self._next][0].startswith(f"{kind} ")

    def emit(self, type: str, /, **data: Any) -> None:
        if not self.replaying:
            self.attempt.emit(type, **data)

    def run(self, code: Callable[[], T]) -> T:
        """Runs users' code. A suspension stands even if that code catches it, or an exception group wraps it."""
        try:
            result = code()
        except BaseException as error:
            if self._stopped is not None:
                raise self._stopped from None
            if isinstance(error, Exception | Signal):
                raise
            raise RuntimeError(f"it raised {error!r}") from error
        if self._stopped is not None:
            raise self._stopped
        return result

    def check_replayed(self) -> None:
        if self.replaying:
            self._mismatch("it ended before asking for all that it had asked for")

    def entry(self, compute: Callable[[], Json]) -> Json:
        """The step's input as its hooks left it."""
        if 0 not in self._recorded:
            self._recorded[0] = ("entry", compute())
            self._record(0, *self._recorded[0])
        return self._recorded[0][1]

    def _remember_value(self, kind: str, request: Json, compute: Callable[[], Json]) -> Json:
        slot, asked = self._take(kind, request)
        if slot in self._recorded:
            return self._recorded[slot][1]
        self._busy = True
        try:
            value = compute()
        except Signal as signal:
            self._stop(signal)
        finally:
            self._busy = False
        self._record(slot, asked, value)
        return value

    def once(self, name: str, compute: Callable[[], Json]) -> Json:
        return self.remember("once", name, compute)

    def is_repeat(self, name: str) -> bool:
        """Records that the step got this far, and tells whether an earlier attempt did."""
        repeat = self._next in self._recorded
        self._remember_value("mark", name, lambda: None)
        return repeat

    def give_up(self, error: RunFailed) -> None:
        """Raises `error`, unless the reply that caused it is an earlier attempt's. The caller then tries again."""
        retried = self._next - 1 in self._recorded

        def decide() -> Json:
            if not retried:
                raise error
            return {}

        self.remember("give_up", error.code, decide)

    def call_model(
        self, agent: Blueprint, ctx: ReadContext, request: ModelRequest, prompt: Sequence[Message], stream: bool
    ) -> Reply:
        # The system prompt and the tools are left out, so that a deploy may change them under a waiting run.
        asked = [
            [message.role, message.text, [result.call_id for result in message.tool_results]] for message in prompt
        ]

        def call() -> Json:
            return model_call.call(self.attempt, agent, ctx, request, stream, self._next).model_dump(mode="json")

        recorded = self.remember("model", asked, call)
        return Reply.model_validate(recorded)

    def run_tools(
        self, agent: Blueprint, path: str, options: Options, calls: Sequence[ToolCall], parallel: bool
    ) -> list[ToolResult]:
        results = self._wait_for(
            "tool",
            [[call.name, call.arguments] for call in calls],
            lambda: children.tools(self.attempt.runtime, agent, path, options, calls),
            in_sequence=not parallel,
        )
        return [ToolResult.model_validate(result) for result in results]

    def run_branches(self, cursors: Sequence[Cursor]) -> list[Json]:
        children.check_fan_out(len(cursors), "branches")
        runtime, agent = self.attempt.runtime, self.attempt.claim.run.agent
        requests = [[cursor.node.rpartition("/")[2], _unordered(cursor.value["json"])] for cursor in cursors]
        return self._wait_for("branch", requests, lambda: [children.branch(runtime, agent, item) for item in cursors])

    def run_child(self, agent: str, input: Json) -> Json:
        def child() -> list[Child]:
            parent, listing = self.attempt.claim.run, self.attempt.runtime.listing(agent)
            id = digest(parent.id, parent.created, self.attempt.claim.step.id, self._next, size=16)
            run = listing.new_run(
                id, tenant=parent.tenant, metadata=parent.metadata, parent=parent, trace=telemetry.carrier()
            )
            return [children.run(self._path, input=input, run=run, budget=listing.budget)]

        # The input is not compared: it comes from a recorded call, but its type may generate defaults.
        return self._wait_for("agent", [agent], child)[0]

    def sleep(self, seconds: float) -> None:
        # The length is not compared, so a node may compute it from the clock.
        self._wait_for("sleep", [None], lambda: [children.sleep(self._path, seconds)])

    def consult(self, question: Question, timeout: float | None) -> Json:
        """A person's answer, or None after the time-out."""
        return self._wait_for(question.kind, [question.name], lambda: [children.ask(self._path, question, timeout)])[0]

    def ask(self, text: str, answer: ValueType[T], timeout: float | None) -> T:
        notes: dict[str, str] = {}
        while True:
            id = f"question-{self.attempt.claim.step.id}.{self._next}"
            question = Question(id=id, kind="question", name=text, arguments=notes, answer_schema=answer.schema())
            if (given := self.consult(question, timeout)) is None:
                raise TimeoutError(f"Nobody answered within {timeout:g} s: {text}")
            try:
                return answer.from_json(given["value"])
            except ValidationError as error:  # A client checks the schema, but cannot run the type's validators.
                notes = {"refused": describe(error)}

    def seal(self) -> None:
        """Hands the history's open messages to the next commit."""
        if self.history is None:
            return
        entry = self.history.seal()
        with self.attempt.progress() as progress:
            if entry:
                progress.history.append(entry)
            if self._in_main_line and not self.replaying:
                progress.head = self.history.head

    @property
    def _path(self) -> str:
        return self.attempt.claim.step.node

    def remember(self, kind: str, request: Json, compute: Callable[[], Json]) -> Json:
        """`compute` gives a dict with no key `error`, or raises."""

        def noting_errors() -> Json:
            try:
                return compute()
            except Exception as error:
                # Recorded only if the node goes on, so that retrying a step that this failed makes the call again.
                kept = {"error": caught.keep(error, self.attempt.store.settings)}
                self._caught.append((self._next - 1, _label(kind, request), kept))
                raise

        if "error" in (recorded := self._remember_value(kind, request, noting_errors)):
            raise caught.rebuild(**recorded["error"])
        return recorded

    def _wait_for(
        self, kind: str, requests: Sequence[Json], make: Callable[[], list[Child]], in_sequence: bool = False
    ) -> list[Json]:
        places = [self._take(kind, request) for request in requests]
        if all(slot in self._recorded for slot, _ in places):
            return [self._recorded[slot][1] for slot, _ in places]
        if any(slot in self._recorded for slot, _ in places):
            self._mismatch(f"it asks for more of {kind} than it did")
        try:
            started = make()
        except Signal as signal:
            self._stop(signal)
        for child, (slot, asked) in zip(started, places, strict=True):
            child.step.id, child.step.slot, child.step.asked = f"{self.attempt.claim.step.id}.{slot}", slot, asked
        return self._stop(Suspend(started, in_sequence))

    def _take(self, kind: str, request: Json) -> tuple[int, str]:
        if self._stopped is not None:
            raise self._stopped
        if on_shared_loop():
            raise ConfigError(
                f"This {kind} call would block every async node. Await its async form, whose name begins with `a`, "
                "such as `await ctx.llm.acall(...)` or `await ctx.asleep(...)`, or make the node a plain `def`."
            )
        if self._busy:
            raise ConfigError(f"A {kind} call cannot be made inside another context call, such as once(). Move it out.")
        self.seal()
        slot, asked = self._next, _label(kind, request)
        self._next += 1
        if slot in self._recorded and (before := self._recorded[slot][0]) != asked:
            was = before.partition(" ")[0]
            change = f"({kind}) now asks for something else" if was == kind else f"was {was} and is now {kind}"
            self._mismatch(f"context call {slot} {change}")
        return slot, asked

    def _record(self, slot: int, asked: str, value: Json) -> None:
        self._keep_caught()
        with self.attempt.progress() as progress:
            progress.entries.append((slot, asked, value))
            progress.events += self.attempt.with_next_entry
            self.attempt.with_next_entry.clear()
        self.attempt.commit(self.attempt.hold.record)
        self.attempt.claim.step.setbacks = 0

    def _keep_caught(self) -> None:
        with self.attempt.progress() as progress:
            progress.entries += self._caught
        self._caught = []

    def _stop(self, reason: BaseException) -> NoReturn:
        self._stopped = reason
        self._keep_caught()
        raise reason

    def _mismatch(self, difference: str) -> NoReturn:
        problem = f"{self._path!r} was entered again and did not repeat itself: {difference}."
        if self.attempt.claim.step.code != self._version:
            self._stop(Misfit(f"{problem} Its code has changed since it began."))
        advice = "Put whatever varies, such as the time or a random value, inside ctx.once(...)."
        self._stop(RunFailed(f"The node {problem} {advice}", "replay_mismatch"))


def _unordered(value: Json) -> Json:
    """A set becomes a list, in an order that differs from process to process."""
    if isinstance(value, dict):
        return {name: _unordered(value[name]) for name in sorted(value)}
    return sorted(map(_unordered, value), key=repr) if isinstance(value, list) else value


def _label(kind: str, request: Json) -> str:
    return f"{kind} {digest(request, size=6)}"
