"""Answers a replay's steps from a past run's record, and notes where the two diverge."""

import operator
import re
import threading
from collections.abc import Iterator, Mapping
from typing import NoReturn

from pydantic_core import from_json, to_json

from agentq.client.exporting import Answer
from agentq.core import limits
from agentq.core.codec import Json
from agentq.core.signals import Abandoned, Park
from agentq.engine.playback import PlayedReply, PlayedResult
from agentq.errors import ModelError
from agentq.llm.messages import Message
from agentq.llm.model import ModelRequest
from agentq.store import controls, runs
from agentq.store.records import Claim
from agentq.store.schema import Question, RunRecord
from agentq.store.store import Store
from agentq.testing import differences
from agentq.testing.past_runs import Exchange, PastRun
from agentq.testing.script import ScriptedModel

_RUN_ID = re.compile(rb"\b[0-9a-f]{32}\b")
_STAND_IN = ScriptedModel().name


class Player:
    """The engine's `Playback`."""

    def __init__(self, store: Store, past: PastRun) -> None:
        self.difference: str | None = None
        """The first."""
        self.ran_out: str | None = None
        """Where a step went beyond the record of a run that did not succeed. Another may yet end the run as before."""
        self._store = store
        self._top = past
        self._pasts: dict[str, PastRun | None] = {past.id: past}
        self._child_ids = {child.id for child in past.tree()} - {past.id}
        self._lock = threading.RLock()

    def reply(self, claim: Claim, slot: int, requests: Mapping[str, ModelRequest]) -> PlayedReply:
        def model_for(exchange: Exchange) -> str:
            return exchange.request.model if exchange.request.model in requests else next(iter(requests))

        def both(exchange: Exchange) -> tuple[Json, Json]:
            recorded, now = (self._comparable(request) for request in (exchange.request, requests[model_for(exchange)]))
            if _STAND_IN in (recorded["model"], now["model"]):  # A scripted model stands in for any.
                now["model"] = recorded["model"]
            return recorded, now

        with self._lock:
            past = self._past(claim, "calls the model")
            if not (found := past.exchanges.take(claim.step, slot, lambda exchange: operator.eq(*both(exchange)))):
                for exchange in past.exchanges.likeliest(claim.step, slot)[:1]:
                    if past.status == "succeeded" or exchange.last.node == claim.step.node:
                        what = f"sends a request that differs from model call {exchange.last.number}"
                        self._diverge(claim, what, differences.diff(*both(exchange)))
                newest = self._comparable(next(iter(requests.values())))["messages"][-1]
                self._run_out(claim, past, "makes a model call", differences.diff({}, newest))
            call = found.last
            if call.error and call.error.code == "node_failed":  # The model raised something other than a ModelError.
                raise RuntimeError(call.error.message)
            if call.error and call.error.code != "cut_off":
                raise ModelError(call.error.message, call.error.code)
            if not call.reply:
                self._run_out(claim, past, f"needs a reply to model call {call.number}")
            return PlayedReply(model_for(found), call.reply, found.left_out)

    def call_tool(self, claim: Claim, call_id: str, name: str, arguments: Json, is_agent: bool) -> None:
        with self._lock:
            past, now = self._past(claim, f"calls the tool {name!r}"), self._plain({name: arguments})
            if not (step := past.tools.take(claim.step, 0, lambda it: self._plain({it.name: it.arguments}) == now)):
                for other in past.tools.likeliest(claim.step, 0)[:1]:
                    if past.status == "succeeded" or other.node == claim.step.node:
                        what = f"makes a tool call that differs from step {other.id}"
                        self._diverge(claim, what, differences.diff(self._plain({other.name: other.arguments}), now))
                self._run_out(claim, past, "makes a tool call", differences.diff({}, now))
            if is_agent:
                return
            if not step.result:
                self._run_out(claim, past, f"needs a result of the tool {name!r}")
            past.played_tools.add(step.id)
            raise PlayedResult(step.result.model_copy(update={"call_id": call_id}))

    def answer(self, claim: Claim, slot: int, question: Question) -> Json:
        def asked(question: Question) -> Json:
            return self._plain(question.model_dump(include={"kind", "name", "arguments"}))

        with self._lock:
            past, now = self._past(claim, "asks a person"), asked(question)
            if not (found := past.answers.take(claim.step, slot, lambda answer: asked(answer.question) == now)):
                for other in past.answers.likeliest(claim.step, slot)[:1]:
                    if other.node == claim.step.node and other.question.kind == question.kind:
                        self._diverge(
                            claim, "asks a person something else", differences.diff(asked(other.question), now)
                        )
                self._run_out(claim, past, "needs an answer from a person", differences.diff({}, now))
            return _as_journaled(found)

    def steers(self, claim: Claim) -> list[Message]:
        with self._lock:
            ahead = self._top.exchanges.unused() if claim.run.id == self._top.id else []
            waiting = next((exchange.steers for exchange in ahead if "." not in exchange.last.step), [])
            given, waiting[:] = waiting[:], []
            return given

    def remembered(self, claim: Claim, slot: int, asked: str) -> Json:
        with self._lock:
            past = self._past_of(claim.run)
            found = past and past.remembered.take(claim.step, slot, lambda kept: kept.asked == asked)
            return found.value if found else None

    def left_over(self) -> str | None:
        """What the past run did, and the replay has not."""
        return next(self._left_over(self._top), None)

    def _left_over(self, past: PastRun) -> Iterator[str]:
        if past.status == "succeeded":
            said = f"Today's code ended without a part of the run {past.id} of the agent {past.agent!r}:"
            for exchange in past.exchanges.unused():
                newest = differences.diff(self._comparable(exchange.request)["messages"][-1], {})
                yield f"{said} its model call {exchange.last.number}, at {exchange.last.node!r}.\n{newest}"
            for step in past.tools.unused():
                yield f"{said} the tool call of step {step.id}.\n{differences.diff({step.name: step.arguments}, {})}"
        for child in past.children:
            if (child.record.parent_step or "").rpartition(".")[0] not in past.played_tools:
                yield from self._left_over(child)

    def _past(self, claim: Claim, does: str) -> PastRun:
        if not (past := self._past_of(claim.run)):
            self._diverge(claim, f"{does}, in a child run that is not on record")
        return past

    def _past_of(self, run: RunRecord) -> PastRun | None:
        if run.id not in self._pasts:
            parent = self._past_of(runs.load(self._store, run.parent or ""))
            input = runs.document(self._store, run, "input")
            free = [child for child in (parent.children if parent else ()) if not child.is_taken]
            past = self._pasts[run.id] = min(
                (child for child in free if child.agent == run.agent),
                key=lambda it: (it.record.start.input["json"] != input, it.record.parent_step != run.parent_step),
                default=None,
            )
            if past:
                past.is_taken = True
        return self._pasts[run.id]

    def _comparable(self, request: ModelRequest) -> Json:
        return self._without_child_ids(differences.of_request(request))

    def _plain(self, value: object) -> Json:
        return self._without_child_ids(differences.plain(value))

    def _without_child_ids(self, document: Json) -> Json:
        """Child runs get new ids, which a prompt may quote."""

        def named(found: re.Match[bytes]) -> bytes:
            id = found[0].decode()
            is_child = id in self._child_ids or (id != self._top.id and runs.load_many(self._store, [id]))
            return b"(a child run)" if is_child else found[0]

        return from_json(_RUN_ID.sub(named, to_json(document))) if self._child_ids else document

    def _run_out(self, claim: Claim, past: PastRun, what: str, detail: str = "") -> NoReturn:
        if past.status == "succeeded":
            self._diverge(claim, f"{what} that the recorded run did not", detail)
        if past is not self._top and past.status == "cancelled" and self._top.status == "succeeded":
            controls.cancel(self._store, claim.run.id, past.error["message"])
            raise Abandoned
        ended = f"{what} beyond the end of the record, where the run's status is {past.status!r}"
        self.ran_out = self.ran_out or _worded(claim, ended, detail)
        raise Park("paused", limits.SECONDS, "the end of its replay")

    def _diverge(self, claim: Claim, what: str, detail: str = "") -> NoReturn:
        self.difference = self.difference or _worded(claim, what, detail)
        raise Park("paused", limits.SECONDS, "the end of its replay")


def _as_journaled(found: Answer) -> Json:
    if found.answer and found.question.kind == "approval":
        return {"question": found.question.model_dump()} | found.answer
    return found.answer


def _worded(claim: Claim, what: str, detail: str) -> str:
    return f"At the node {claim.step.node!r} of the agent {claim.run.agent!r}, today's code {what}.\n{detail}".rstrip()
