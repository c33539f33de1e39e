"""A run's steps and their attempts, as its stream tells them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from agentq.client.views import moment
from agentq.core.codec import Json
from agentq.llm.messages import ToolResult
from agentq.store import event_log, runs
from agentq.store.event_log import Entry
from agentq.store.schema import Private, RunRecord, StepRecord
from agentq.store.store import Store

StepStatus = Literal["waiting", "running", "succeeded", "failed", "stopped"]

TYPES = {
    "node_started", "node_finished", "tool_started", "tool_finished", "step_retried", "run_ended",
    "node_restarted", Private.RAISED, Private.ANSWER, Private.COMPLETED,
}  # fmt: skip


class StepAttempt(BaseModel):
    """One try at a step. A node that waits and is entered again is still in the same attempt."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    number: int
    status: StepStatus
    worker: str | None
    """The last that ran it. None if that one died before it had said so."""
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    """What it raised, or how it was lost. One that a hook rescued has succeeded with an error."""
    traceback: str | None


class Step(BaseModel):
    """One visit to a node, or one tool call. `run.steps()` gives them.

    ```python
    for step in run.steps():
        print(step.id, step.name, step.status, [attempt.error for attempt in step.attempts])
    ```
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    """The `step` of its events and model calls. A step that another started has that one's id before a dot."""
    kind: Literal["node", "tool"]
    name: str
    """The node's path, or the tool's name."""
    node: str
    status: StepStatus
    """It is `stopped` if its run ended before it did, or its node was restarted."""
    attempts: list[StepAttempt]
    arguments: dict[str, Any] | None
    """What a tool was called with. None for a node, and for a call that was invalid or denied."""
    result: ToolResult | None
    """What the model was given for a tool call."""
    answered_by: str | None
    """The `by` of the last approval, denial, answer or callback that it got."""


@dataclass
class _Try:
    number: int
    started: int
    status: StepStatus | None = None
    worker: str | None = None
    ended: int | None = None
    error: str | None = None
    raised: str | None = None


@dataclass
class _Draft:
    node: str
    kind: Literal["node", "tool"] | None = None
    name: str = ""
    arguments: Json = None
    result: Json = None
    rest_of_result: str | None = None
    answered_by: str | None = None
    is_finished: bool = False
    tries: dict[int, _Try] = field(default_factory=dict)


def read(store: Store, run: RunRecord) -> list[Step]:
    # These first, so that a step which ends in between is in the stream.
    unfinished = runs.steps(store, run.id)
    return of(store, run, event_log.entries(store, run, TYPES), unfinished)


def of(store: Store, run: RunRecord, entries: Iterable[Entry], unfinished: Iterable[StepRecord]) -> list[Step]:
    drafts: dict[str, _Draft] = {}
    for entry in entries:
        if entry.type == "run_ended":
            _end_all(drafts.values(), entry)
        elif entry.type == Private.ANSWER:
            asker = drafts.setdefault(entry.step.rpartition(".")[0], _Draft(entry.node))
            asker.answered_by = entry.data.get("by")
        elif entry.type == Private.COMPLETED:
            drafts.setdefault(entry.step, _Draft(entry.node)).answered_by = entry.data["by"]
        elif entry.type in TYPES:
            _follow(drafts.setdefault(entry.step, _Draft(entry.node)), entry)
    running = set()
    for step in unfinished:
        if step.kind in ("node", "tool"):
            draft = drafts.setdefault(step.id, _Draft(step.node))
            if not draft.kind:
                draft.kind, draft.name = step.kind, step.node if step.kind == "node" else step.name.partition(".")[2]
            if step.state == "running":
                running.add(step.id)

    kept = [draft.rest_of_result for draft in drafts.values()]
    kept += [tried.raised for draft in drafts.values() for tried in draft.tries.values()]
    documents = list(dict.fromkeys(filter(None, kept)))
    records: dict[str | None, Json] = dict(zip(documents, store.unpack(run.space, documents), strict=True))
    idle: StepStatus = "stopped" if run.status.ended else "waiting"
    # A dispatcher, a notice and an interrupt have entries too, and are no steps of the user's.
    return [
        _view(id, draft, "running" if id in running else idle, records)
        for id, draft in sorted(drafts.items(), key=lambda item: [part.zfill(9) for part in item[0].split(".")])
        if draft.kind
    ]


def _follow(draft: _Draft, entry: Entry) -> None:
    data, tried = entry.data, draft.tries.setdefault(entry.attempt, _Try(entry.attempt, entry.time))
    tried.worker = data.get("worker") or tried.worker
    if entry.type.startswith("node_"):
        draft.kind, draft.name = "node", entry.node
    elif entry.type.startswith("tool_"):
        draft.kind, draft.name, draft.arguments = "tool", data["tool"], data.get("arguments", draft.arguments)
        if (text := data.get("result")) is not None:  # Version 0.1 did not keep it.
            draft.result = {"call_id": data["call_id"], "name": draft.name, "text": text, "is_error": data["is_error"]}
            draft.rest_of_result = entry.record
    if entry.type == Private.RAISED:
        tried.error, tried.raised = tried.error or data["error"], entry.record
    elif entry.type == "step_retried":
        tried.status, tried.ended, tried.error = "failed", entry.time, tried.error or data["reason"]
    elif entry.type == "node_restarted":
        draft.is_finished, tried.status, tried.ended = True, "stopped", entry.time
    elif entry.type.endswith("_finished"):
        draft.is_finished = True
        tried.status, tried.ended = "failed" if data.get("is_error") else "succeeded", entry.time
        # An event's time is its commit's, which for a quick step is its end.
        tried.started = min(tried.started, entry.time - round((data.get("seconds") or 0) * 1000))


def _end_all(drafts: Iterable[_Draft], end: Entry) -> None:
    cut = [tried for draft in drafts for tried in draft.tries.values() if not tried.status]
    if end.data["status"] == "failed" and len(cut) == 1:  # Version 0.1 does not say which step raised.
        cut[0].error = cut[0].error or end.data.get("message")
    for tried in cut:
        tried.status, tried.ended = "failed" if tried.error else "stopped", end.time


def _view(id: str, draft: _Draft, now: StepStatus, records: dict[str | None, Json]) -> Step:
    """`now` is its status unless it has ended."""
    attempts = [
        StepAttempt(
            number=tried.number,
            status=tried.status or now,
            worker=tried.worker,
            started_at=moment(tried.started),
            ended_at=moment(tried.ended) if tried.ended else None,
            error=tried.error,
            traceback=records[tried.raised]["traceback"] if tried.raised else None,
        )
        for tried in draft.tries.values()
    ]
    assert draft.kind
    return Step(
        id=id,
        kind=draft.kind,
        name=draft.name,
        node=draft.node,
        status=attempts[-1].status if attempts and (draft.is_finished or now == "stopped") else now,
        attempts=attempts,
        arguments=draft.arguments,
        result=draft.result and ToolResult(**draft.result, **records.get(draft.rest_of_result, {})),
        answered_by=draft.answered_by,
    )
