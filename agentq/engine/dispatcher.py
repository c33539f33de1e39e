"""The dispatcher's task: looks at one line of control, follows the edges, and starts what comes next.

It has no lease. Its one commit is a compare-and-set, so running it twice, late or for no reason is harmless.
"""

from __future__ import annotations

import uuid
from typing import Any

from agentq.context.scope import Cursor, Handoff, Outcome, Scope
from agentq.core import telemetry
from agentq.core.codec import Stored, notes, with_notes
from agentq.core.signals import Park
from agentq.engine import children, failures, fitting, handoffs, spans, unsealing
from agentq.engine.runtime import Runtime
from agentq.engine.summary import STALE, Summary
from agentq.engine.walk import Arrival, Walk
from agentq.errors import RunFailed
from agentq.graph.kinds import ExecuteNode, FunctionNode
from agentq.llm.messages import ToolCall, ToolResult
from agentq.store import steps
from agentq.store.records import Child, Claim, Progress
from agentq.store.schema import ROOT_STEP, Failure, Question, RunRecord, Status
from agentq.store.shelf import Shelf


def dispatch(runtime: Runtime, run: str, step: str) -> Summary:
    claim = steps.look(
        runtime.store, run, step, uuid.uuid4().hex, runtime.worker, telemetry.is_tracing(), runtime.end_hook_timeouts
    )
    if claim is None:
        return STALE
    return unsealing.with_secrets(runtime, claim, lambda: _dispatch(runtime, claim))


def _dispatch(runtime: Runtime, claim: Claim) -> Summary:
    assert claim.step.token
    committer = steps.Committer(runtime.store, claim.run.id, claim.step.id, claim.step.token, Shelf(claim.texts))
    try:
        unsealing.check_opened(runtime, claim)
        if claim.paused:
            raise Park("model_pause", claim.paused, "the model is backing off", model=claim.run.endpoint_key)
        with spans.step_span(claim) as conclude:
            summary = _Dispatch(runtime, claim, committer).run()
            conclude(summary.text, summary.failed)
            return summary
    except Park as park:
        committer.park(Progress(), park)
        return Summary(f"waiting: {park.reason}")
    except failures.BAD_DATA as error:
        failure = failures.bad_data(runtime.settings, error, claim.step.node)
        return Summary(failure.code, failed=True) if committer.fail(Progress(), failure) else STALE


class _Dispatch:
    def __init__(self, runtime: Runtime, claim: Claim, committer: steps.Committer) -> None:
        self.runtime = runtime
        self.claim = claim
        self.committer = committer
        self.agent = runtime.agent(claim.run.agent)
        input = with_notes(claim.run_input, claim.input_notes)
        first = Cursor(phase="start", node="", value=input, scope=Scope(head=claim.run.head))
        self.cursor = Cursor.model_validate(claim.input) if claim.input else first
        self.walk = Walk(self.agent, claim.run, runtime.store, self.cursor)
        if not claim.run.started:  # A client of version 0.1 gives every run the first format.
            self.walk.progress.format = runtime.listings[claim.run.agent].format
        self.results = [value for _, (_, value) in sorted(claim.journal.items())]

    def run(self) -> Summary:
        try:
            if self.claim.step.lost >= failures.HOOK_CRASH_LIMIT:
                raise RunFailed(failures.HOOK_CRASHES, "step_crashed")
            return self._go_on()
        except Exception as error:
            return self._fail(error)

    def _go_on(self) -> Summary:
        cursor, walk = self.cursor, self.walk
        if cursor.phase in ("before", "after") and self.results == [None]:
            failure = Failure(code="cancelled", message=f"Nobody resumed it {cursor.phase} {cursor.node!r} in time.")
            self.committer.fail(walk.progress, failure, Status.CANCELLED)
            return Summary("interrupt timed out")
        if forwarded := handoffs.forwarded(self.runtime, self.claim.run, cursor):
            return self._pass_to(*forwarded)
        path, value = fitting.position(self.agent, cursor)
        if cursor.phase == "start":
            return self._arrive(walk.enter(path, value))
        if cursor.phase == "before":
            return self._start(path, value)
        if cursor.phase == "after":
            return self._arrive(walk.leave(path, value))
        if isinstance(node := self.agent.nodes[path], ExecuteNode):
            return self._after_tools(path, node, [ToolResult.model_validate(result) for result in self.results])
        outcome = Outcome.model_validate(self.results[0])
        if outcome.handoff:
            walk.scope = outcome.scope
            return self._hand_off(outcome.handoff)
        owner, output = fitting.output(self.agent, path, outcome)
        walk.scope = outcome.scope
        return self._after(walk.unwind(path, owner), output)

    def _after_tools(self, path: str, node: ExecuteNode[Any, Any], results: list[ToolResult]) -> Summary:
        self.walk.emit("node_finished", path, self._id(self.cursor.children))
        if self.agent.handoffs:
            stored = self.cursor.value["json"]
            calls = [ToolCall.model_validate(call) for call in (stored if node.many else [stored])]
            if handoff := handoffs.among(self.agent, calls, results):
                return self._hand_off(handoff)
        return self._after(path, self.walk.hook("after_node", path, results if node.many else results[0]))

    def _hand_off(self, handoff: Handoff) -> Summary:
        return self._pass_to(*handoffs.carry_out(self.runtime, self.walk, self.cursor, handoff))

    def _pass_to(self, to: RunRecord, cursor: Cursor) -> Summary:
        done = self.committer.hand_off(self.walk.progress, to, cursor.for_lua())
        return Summary(f"-> the agent {to.agent}") if done else STALE

    def _after(self, path: str, output: Any) -> Summary:
        if path in self.agent.interrupt_after:
            stored = self.walk.stored(self.agent.nodes[path].output, output, f"The output of {path!r}")
            return self._interrupt(self.walk.cursor("after", path, stored))
        return self._arrive(self.walk.leave(path, output))

    def _arrive(self, arrival: Arrival) -> Summary:
        path, value, walk = arrival.path, arrival.value, self.walk
        node = self.agent.nodes[path]
        if not arrival.finished:
            if path in self.agent.interrupt_before:
                return self._interrupt(walk.cursor("before", path, self._input(path, value)))
            return self._start(path, value)
        output = walk.stored(node.output, value, "The output")
        if self.claim.step.id == ROOT_STEP:
            walk.progress.head = walk.scope.head  # Without what a node added before a hook rescued it.
            done = self.committer.succeed(walk.progress, output["json"], notes(output))
        else:
            done = self.committer.finish(walk.progress, Outcome(value=output, scope=walk.scope).for_lua())
        return Summary("-> finish") if done else STALE

    def _start(self, path: str, value: Any) -> Summary:
        node, walk = self.agent.nodes[path], self.walk
        cursor = walk.cursor("running", path, self._input(path, value))
        visit = self._id(cursor.children)
        if isinstance(node, FunctionNode):
            started, in_sequence = [children.node(self.runtime, self.agent, node, cursor)], False
            started[0].step.id = visit
        else:
            assert isinstance(node, ExecuteNode)
            hooked = node.input.check(walk.hook("before_node", path, value))
            made, calls = (value, hooked) if node.many else ([value], [hooked])
            handoffs.check_input_kept(self.agent, made, calls)
            in_sequence = not node.parallel
            started = children.tools(self.runtime, self.agent, self.claim.run, path, walk.scope.options, calls)
            for number, child in enumerate(started, 1):
                child.step.id = f"{visit}.{number}"
            walk.emit("node_started", path, visit, worker=self.runtime.worker)
        try:
            done = self._commit(cursor, started, in_sequence, visit)
        except steps.OutOfSteps:
            problem = f"It has run its {self.claim.run.max_steps} steps. Retry it with a higher max_steps to go on."
            raise RunFailed(problem, "max_steps") from None
        return Summary(f"-> {path}" + (f" ({len(started)} calls)" if len(started) > 1 else "")) if done else STALE

    def _input(self, path: str, value: Any) -> Stored:
        return self.walk.stored(self.agent.nodes[path].input, value, f"The input of {path!r}")

    def _interrupt(self, cursor: Cursor) -> Summary:
        id = self._id(cursor.children)
        question = Question(id=f"interrupt-{id}", kind="interrupt", name=cursor.node, arguments={"when": cursor.phase})
        child = children.ask(cursor.node, question, self.agent.interrupt_timeout)
        child.step.id = id
        return Summary(f"interrupted {cursor.phase} {cursor.node}") if self._commit(cursor, [child]) else STALE

    def _commit(
        self, cursor: Cursor, started: list[Child], in_sequence: bool = False, visit: str | None = None
    ) -> bool:
        for slot, child in enumerate(started):
            child.step.slot, child.step.asked = slot, child.step.kind
        return self.committer.suspend(self.walk.progress, started, in_sequence, cursor.for_lua(), visit)

    def _fail(self, error: Exception) -> Summary:
        # The edges taken on the way here were never committed, and a retry takes them again.
        progress, path = Progress(), self.walk.at
        try:
            if (supplied := self.agent.hooks.rescue("on_run_error", self.walk.context(""), error)) is not None:
                output = self.agent.graph.finish.output.store(supplied)
                self.committer.succeed(progress, output["json"], notes(output))
                return Summary("rescued by on_run_error")
        except Exception as from_hook:
            error = from_hook
        where = "The run" if isinstance(error, RunFailed) else f"An edge or a hook at {path or 'start'!r}"
        failure = failures.failure(self.runtime.settings, error, where, path, "edge_failed")
        return Summary(failure.code, failed=True) if self.committer.fail(progress, failure) else STALE

    def _id(self, number: int) -> str:
        return str(number) if self.claim.step.id == ROOT_STEP else f"{self.claim.step.id}.{number}"
