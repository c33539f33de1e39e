"""What a context call does. Each takes its place in the step's journal."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import from_json

from agentq.context.base import ReadContext
from agentq.context.history import History
from agentq.context.scope import Cursor, Options, Outcome
from agentq.core import telemetry
from agentq.core.codec import Json, Stored, ValueType, digest, encode, with_notes
from agentq.core.loop import resolve
from agentq.core.signals import Park
from agentq.engine import children, handoffs, long_results, rewording
from agentq.engine.child_runs import ChildRuns
from agentq.engine.files import NodeFiles, ToolFiles
from agentq.engine.journal import Journal, unordered
from agentq.engine.model_calls import model_call
from agentq.engine.steering import Steering
from agentq.errors import RunFailed, describe
from agentq.files.handles import Files
from agentq.graph.blueprint import Blueprint
from agentq.llm.conversation import well_formed
from agentq.llm.messages import Message, Reply, ToolCall, ToolResult
from agentq.llm.model import ModelRequest
from agentq.store import histories, shelf
from agentq.store.memories import RedisMemory
from agentq.store.records import Child
from agentq.store.requests import CallSite
from agentq.store.schema import Question

T = TypeVar("T")


class Calls:
    """The `Engine` of a node's context, and the `RunningCall` of a tool's."""

    def __init__(self, agent: Blueprint, journal: Journal, path: str, function: Callable[..., object] | None) -> None:
        self._agent = agent
        self._journal = journal
        self._path = path
        self._attempt = journal.attempt
        self._steering = Steering(journal)
        self.child_runs = ChildRuns(journal, function)
        self._run, self._step = journal.attempt.claim.run, journal.attempt.claim.step

    @property
    def attempt_number(self) -> int:
        return self._step.attempt

    @property
    def idempotency_key(self) -> str:
        return digest(self._run.id, self._run.created, self._step.id, size=16)

    @property
    def abandoned(self) -> bool:
        return self._attempt.abandoned

    @property
    def in_main_line(self) -> bool:
        """For a tool call: whether its node is the run's own, and not a branch's."""
        return self._step.id.count(".") == 1

    def open_files(self) -> Files:
        files = ToolFiles(self._journal) if self._step.kind == "tool" else NodeFiles(self._journal)
        return Files(files, files)

    def report_problem(self, text: str) -> None:
        self._journal.emit("problem_reported", message=self._attempt.store.settings.redact(text))

    def report_progress(self, text: str) -> None:
        self._journal.emit("tool_progress", message=text)

    def open_history(self, head: str | None) -> History:
        numbers = itertools.count()
        new_id = self._agent.id_generator or (lambda: digest(self._run.id, self._step.id, next(numbers), size=6))
        self._journal.history = History(head, self.load_history, new_id)
        return self._journal.history

    def load_history(self, head: str | None) -> list[Message]:
        self._journal.hand_over_history()
        self._attempt.save_history()
        return histories.cached_view(self._attempt.store, self._run.space, head)

    def seal_history(self) -> None:
        self._journal.seal()

    def shelve(self, value: Stored) -> Stored:
        return self._attempt.committer.shelf.put(value)

    def fetch(self, value: Stored) -> Stored:
        return shelf.take(self._attempt.store, self._run.space, value)

    def remember(self, kind: str, request: Json, compute: Callable[[], Json]) -> Json:
        return self._journal.remember(kind, request, compute)

    def access_memory(self, method: str, *arguments: Json) -> Json:
        memory = RedisMemory(self._attempt.store, self._run.id) if self._agent.memory is None else self._agent.memory

        def access() -> Json:
            result = resolve(getattr(memory, method)(self._run.tenant, *arguments))
            # As JSON at once, so that the first entry sees what a later one will.
            found = list(result) if method == "keys" else result if method == "get" else None
            return {"json": from_json(encode(found))}

        return self.remember(f"memory.{method}", arguments[:1], access)["json"]

    def take_steers(self) -> None:
        self._steering.take()

    @property
    def steers_taken(self) -> int:
        return len(self._steering.moves)

    def steers_since(self, taken: int) -> list[Message]:
        load, moves = self.load_history, self._steering.moves[taken:]
        return [message for before, after in moves for message in load(after)[len(load(before)) :]]

    def call_model(self, ctx: ReadContext, request: ModelRequest, history: Sequence[Message], stream: bool) -> Reply:
        # The system prompt and the tools are left out, so that a deploy may change them under a waiting run.
        asked = [
            [message.role, message.text, [result.call_id for result in message.tool_results]]
            for message in history[-1:]
        ]

        def call() -> Json:
            if self._attempt.run_is_paused:  # Its next claim sets it aside.
                raise Park("paused", 0, "a resume")
            # Only a call that is really made pays for a pass over the whole history.
            whole = replace(request, messages=well_formed(history))
            whole = long_results.with_reader(whole, self._attempt.store.settings.tool_result_characters)
            self._attempt.call_site = self._call_site(history, whole.messages)
            reply = model_call.call(self._attempt, self._agent, ctx, whole, stream, self._journal.next_slot)
            return reply.model_dump(mode="json") | rewording.type_of(request)

        fits = partial(rewording.fits_request, request)
        return Reply.model_validate(self._journal.remember("model", asked, call, fits))

    def _call_site(self, history: Sequence[Message], messages: Sequence[Message]) -> CallSite:
        """`messages` are those of `history`, which may be a conversation on the side."""
        stored = self._journal.history
        assert stored
        messages = messages if history == stored.sealed else well_formed(stored.sealed)
        return CallSite(self._journal.next_slot - 1, stored.head, messages)

    def give_up(self, error: RunFailed) -> None:
        self._journal.give_up(error)

    def run_tools(self, options: Options, calls: Sequence[ToolCall], parallel: bool) -> list[ToolResult]:
        results = self._journal.wait_for(
            "tool",
            [[call.name, call.arguments] for call in calls],
            lambda: children.tools(self._attempt.runtime, self._agent, self._run, self._path, options, calls),
            in_sequence=not parallel,
        )
        found = [ToolResult.model_validate(result) for result in results]
        if handoff := handoffs.among(self._agent, calls, found):
            self._journal.stop(handoffs.HandOff(handoff))
        return found

    def run_branches(self, cursors: Sequence[Cursor]) -> list[Outcome]:
        children.check_fan_out(len(cursors), "branches")
        outcomes = self._journal.wait_for(
            "branch",
            [[cursor.node.rpartition("/")[2], unordered(cursor.value["json"])] for cursor in cursors],
            lambda: [children.branch(self._attempt.runtime, self._run.agent, cursor) for cursor in cursors],
        )
        return [Outcome.model_validate(outcome) for outcome in outcomes]

    def run_child(self, agent: str, input: Json) -> Json:
        def child() -> list[Child]:
            parent, listing = self._run, self._attempt.runtime.listing(agent)
            id = digest(parent.id, parent.created, self._step.id, self._journal.next_slot, size=16)
            run = listing.new_run(
                id, tenant=parent.tenant, metadata=parent.metadata, parent=parent, trace=telemetry.carrier()
            )
            return [children.run(self._step.node, input=input, run=run, budget=listing.budget)]

        # The input is not compared: it comes from a recorded call, but its type may generate defaults.
        return self._journal.wait_for("agent", [agent], child)[0]

    def sleep(self, seconds: float) -> None:
        seconds = 0 if self._attempt.runtime.playback else seconds
        # The length is not compared, so a node may compute it from the clock.
        self._journal.wait_for("sleep", [None], lambda: [children.sleep(self._step.node, seconds)])

    def consult(self, question: Question, timeout: float | None, fits: rewording.Fits | None = None) -> Json:
        """A person's answer, or None after the time-out."""
        if playback := self._attempt.runtime.playback:
            answer = partial(playback.answer, self._attempt.claim, self._journal.next_slot, question)
            return self._journal.remember_value(question.kind, question.name, answer)
        return self._journal.wait_for(
            question.kind, [question.name], lambda: [children.ask(self._step.node, question, timeout)], fits=fits
        )[0]

    def ask(self, text: str, answer: ValueType[T], timeout: float | None) -> T:
        notes: dict[str, str] = {}
        while True:
            id = f"question-{self._step.id}.{self._journal.next_slot}"
            question = Question(id=id, kind="question", name=text, arguments=notes, answer_schema=answer.schema())
            if (given := self.consult(question, timeout, partial(rewording.fits_answer, answer))) is None:
                raise TimeoutError(f"Nobody answered within {timeout:g} s: {text}")
            try:
                return answer.load(with_notes(given["value"], given.get("notes")))
            except ValidationError as error:  # A client checks the schema, but cannot run the type's validators.
                notes = {"refused": describe(error)}
