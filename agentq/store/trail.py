"""Reads a run's model calls and tool calls out of its stream. It fetches no request and no reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from agentq.llm.messages import Usage
from agentq.store import event_log
from agentq.store.event_log import Entry
from agentq.store.schema import Private, RunRecord
from agentq.store.scripts import Document
from agentq.store.store import Store

_CUTS_OFF = {"step_retried", "run_ended"}
_OF_MODELS = {"model_started", "model_finished", Private.BILLED, Private.MODEL_FAILED, *_CUTS_OFF}
_OF_TOOLS = {"tool_started", "tool_finished"}
_CUT_OFF = "cut_off"
TYPES = _OF_MODELS | _OF_TOOLS


@dataclass
class CallRecord:
    """One request to a model. Of a call that version 0.1 made, only the model, the times and the tokens are known."""

    number: int
    """Its place among the run's own calls, from 1."""
    step: str
    node: str
    attempt: int
    model: str
    started: int
    provider: str | None = None
    ended: int | None = None
    usage: Usage = field(default_factory=Usage)
    usd: float | None = None
    billed: bool = False
    replied: bool = False
    """It counts as a model call in the run's usage. One that was cut off may be billed without."""
    stop_reason: str | None = None
    error_code: str | None = None
    error: str | None = None
    request: Document | None = None
    """A `SentRequest`."""
    reply: Document | None = None


@dataclass
class ToolCallRecord:
    """One attempt at a tool call. A call that was invalid or denied has no arguments, since its function never ran."""

    step: str
    node: str
    attempt: int
    tool: str
    call_id: str
    started: int
    worker: str
    arguments: dict[str, object] | None = None
    ended: int | None = None
    seconds: float | None = None
    is_error: bool | None = None


@dataclass(frozen=True)
class Trail:
    model_calls: list[CallRecord]
    tool_calls: list[ToolCallRecord]


def read(store: Store, run: RunRecord) -> Trail:
    """The run's own calls, in the order that they began. Its child runs have theirs."""
    entries = list(event_log.entries(store, run, TYPES))
    return Trail(model_calls(entries), tool_calls(entries))


def read_model_calls(store: Store, run: RunRecord) -> list[CallRecord]:
    return model_calls(list(event_log.entries(store, run, _OF_MODELS)))


def traceback(store: Store, run: RunRecord) -> str | None:
    """That of the run's error, if it has one."""
    if cursor := run.error and run.error.raised_at:
        for entry in event_log.entries(store, run, {Private.RAISED}, cursor, cursor):
            return cast(str, store.unpack(run.space, [entry.record])[0]["traceback"]) if entry.record else None
    return None


def model_calls(entries: Sequence[Entry]) -> list[CallRecord]:
    calls: list[CallRecord] = []
    latest: dict[str, CallRecord] = {}  # A step makes one call at a time.
    has_bill: set[int] = set()
    for entry in entries:
        if entry.type not in _OF_MODELS:
            continue
        data, call = entry.data, latest.get(entry.step)
        if entry.type in _CUTS_OFF:
            for cut in latest.values() if entry.type == "run_ended" else filter(None, [call]):
                if not cut.replied and not cut.error_code:
                    cut.ended, cut.error_code = cut.ended or entry.time, _CUT_OFF
                    cut.error = data.get("reason") or data.get("message") or "Its run ended."
            continue
        if entry.type == "model_started" or call is None or (entry.type == Private.BILLED and call.number in has_bill):
            model = data.get("model", "")
            call = latest[entry.step] = CallRecord(
                len(calls) + 1, entry.step, entry.node, entry.attempt, model, entry.time, data.get("provider")
            )
            calls.append(call)
        if entry.type == "model_started":
            call.request = entry.record
            continue
        call.ended = call.ended or entry.time
        if entry.type == Private.BILLED:
            figures = data["usage"]
            has_bill.add(call.number)
            call.billed, call.replied, call.reply = True, bool(figures.get("model_calls")), entry.record
            call.usage, call.stop_reason = Usage.model_validate(figures), data.get("stop_reason")
            call.usd = None if figures.get("unpriced_calls") else figures.get("usd", 0)
            if call.replied and call.error_code == _CUT_OFF:  # A later attempt fetched the reply.
                call.ended, call.error_code, call.error = entry.time, None, None
        elif entry.type == Private.MODEL_FAILED:
            call.error_code, call.error = data["code"], data["message"]
        else:
            if call.number not in has_bill:  # Its bill comes next, unless version 0.1 made it.
                call.billed = call.replied = True
                call.usage, call.stop_reason = Usage.model_validate(data["usage"]), data["stop_reason"]
            call.started = min(call.started, entry.time - round(data["seconds"] * 1000))
    return calls


def tool_calls(entries: Sequence[Entry]) -> list[ToolCallRecord]:
    calls: list[ToolCallRecord] = []
    latest: dict[str, ToolCallRecord] = {}
    for entry in entries:
        if entry.type not in _OF_TOOLS:
            continue
        data, call = entry.data, latest.get(entry.step)
        if entry.type == "tool_started" or call is None:
            call = latest[entry.step] = ToolCallRecord(
                entry.step, entry.node, entry.attempt, data["tool"], data["call_id"], entry.time, data["worker"]
            )
            call.arguments = data.get("arguments")
            calls.append(call)
        if entry.type == "tool_finished":
            call.ended, call.seconds, call.is_error = entry.time, data["seconds"], data["is_error"]
    return calls
