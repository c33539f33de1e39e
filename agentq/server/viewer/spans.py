"""Turns a run's events into stretches of time: an attempt at a step on one worker, or a wait on none."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from agentq.events import Event, ModelStarted, NodeFinished, NodeStarted, ToolFinished, ToolStarted
from agentq.server.viewer.verdicts import Denials
from agentq.store.schema import ROOT_STEP


@dataclass
class Span:
    step: str
    name: str
    kind: Literal["node", "tool", "wait"]
    worker: str
    """Empty for a wait."""
    start: float
    end: float
    attempt: int = 1
    outcome: Literal["open", "done", "failed", "stopped"] = "open"
    note: str = ""
    progress: str = ""
    """What a tool last said of its work."""
    is_denied: bool = False
    round: tuple[str, ...] = ()
    """For a tool call, the steps of all that its node made between two model calls, in order."""


def spans(events: Sequence[Event], tool_nodes: Collection[str], now: float) -> list[Span]:
    """The nodes in `tool_nodes` get no span: their tasks are their calls."""
    reader = _Reader(tool_nodes)
    for event in events:
        reader.read(event)
    for span in reader.open.values():
        span.end = max(span.end, now)
    calls: dict[tuple[str, int], list[str]] = {}
    for step in sorted(reader.round_of, key=lambda step: (len(step), step)):
        calls.setdefault(reader.round_of[step], []).append(step)
    rounds = {key: tuple(steps) for key, steps in calls.items()}
    denied = Denials(events).steps
    for span in reader.found:
        if span.kind == "tool" and span.step in denied and span.outcome != "open":
            span.outcome, span.note, span.is_denied = "stopped", "a person denied it", True
        if span.kind == "tool":
            span.round = rounds[reader.round_of[span.step]]
    return reader.found


class _Reader:
    def __init__(self, tool_nodes: Collection[str]) -> None:
        self.found: list[Span] = []
        self.open: dict[str, Span] = {}
        self.round_of: dict[str, tuple[str, int]] = {}
        self._model_calls: Counter[str] = Counter()
        self._tool_nodes = tool_nodes
        self._names: dict[str, str] = {}
        self._asked: dict[str, str] = {}

    def read(self, event: Event) -> None:
        step, at = event.step, event.time.timestamp()
        if isinstance(event, NodeStarted | ModelStarted | NodeFinished) and event.node not in self._tool_nodes:
            self._work(Span(step, event.node, "node", event.worker, at, at, event.attempt))
            self._model_calls[step] += event.type == "model_started"
        elif isinstance(event, ToolStarted | ToolFinished):
            self._work(Span(step, event.tool, "tool", event.worker, at, at, event.attempt))
            visit = step.rpartition(".")[0]
            self.round_of.setdefault(step, (visit, self._model_calls[visit]))

        if event.type == "node_finished" or event.type == "tool_finished":
            failed = event.type == "tool_finished" and event.is_error
            if span := self._close(step, at, "failed" if failed else "done", "it gave an error" if failed else ""):
                # An event's time is its commit's, which for a quick step is its end.
                span.start = min(span.start, at - (event.seconds or 0))
        elif event.type == "tool_progress" and step in self.open:
            self.open[step].progress = event.message
        elif event.type == "step_retried":
            self._close(step, at, "failed", event.reason)
            if event.delay:
                self._wait(step, f"retry of {self._names.get(step, event.node)}", at, event.reason)
        elif event.type == "node_restarted":
            self._close(step, at, "stopped", "it was restarted")
        elif event.type == "step_waiting":
            self._wait(step, event.reason, at)
        elif event.type == "asked":
            self._asked[event.id] = step or event.id
            self._wait(step or event.id, f"{event.kind}: {event.name}", at)
        elif event.type == "answered":
            timed_out = event.timed_out
            self._close(self._asked.get(event.id, ""), at, "failed" if timed_out else "done", "timed out" * timed_out)
        elif event.type == "run_ended":
            for unfinished in list(self.open):
                self._close(unfinished, at, "done" if event.status == "succeeded" else "stopped")
            stopped = [span for span in self.found if span.outcome == "stopped" and span.end == at]
            if event.status == "failed" and len(stopped) == 1:
                stopped[0].outcome, stopped[0].note = "failed", event.message or ""

    def _work(self, span: Span) -> None:
        step = span.step
        if not span.worker or (step in self.open and self.open[step].kind != "wait"):
            return
        # A step goes on only when whatever it waited for is over.
        for other in [other for other in self.open if other == step or other.startswith(f"{step}.")]:
            self._close(other, span.start, "done")
        self._names[step] = span.name
        self._begin(span)

    def _wait(self, step: str, name: str, at: float, note: str = "") -> None:
        self._close(step, at, "done")
        self._begin(Span(step, name, "wait", "", at, at, note=note))

    def _begin(self, span: Span) -> None:
        # No event ends a sleep, but it is over once its node starts something else.
        for other in list(self.open.values()):
            if other.name == "a sleep" and span.step.startswith(f"{other.step.rpartition('.')[0]}."):
                self._close(other.step, span.start, "done")
        # A node that has started other steps is suspended, and holds no worker.
        parent = span.step
        while parent:
            parent = parent.rpartition(".")[0]
            self._close(parent or ROOT_STEP, span.start, "done")
        self.open[span.step] = span
        self.found.append(span)

    def _close(
        self, step: str, at: float, outcome: Literal["done", "failed", "stopped"], note: str = ""
    ) -> Span | None:
        if span := self.open.pop(step, None):
            span.end, span.outcome, span.note = at, outcome, note or span.note
        return span
