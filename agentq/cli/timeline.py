"""Turns a run's events into rows: one for each attempt at a node or a tool call."""

from dataclasses import dataclass, replace
from typing import Literal

from agentq.cli import terminal
from agentq.client.reply_text import ReplyText
from agentq.events import Event

State = Literal["running", "waiting", "done", "failed", "lost"]


@dataclass
class Row:
    name: str
    is_tool: bool
    began: float
    arguments: str = ""
    worker: str = ""
    remark: str = ""
    state: State = "running"
    ended: float | None = None


class Timeline:
    """Every text in a row is already safe to print."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.reply = ReplyText()
        self.model_calls = 0
        self.tokens = 0
        self._open: dict[str, Row] = {}

    def add(self, event: Event) -> list[Row]:
        """Gives the rows that this event ended."""
        now, row = event.time.timestamp(), self._open.get(event.step)
        if event.type == "model_started":
            self.reply = ReplyText()
        self.reply.add(event)
        match event.type:
            case "node_started" | "tool_started":
                row = self._row(event)
                row.state, row.began, row.worker = "running", now, _short(event.worker)
                row.remark = f"attempt {event.attempt}" if event.attempt > 1 else ""
                if event.type == "tool_started":
                    values = (f"{name}={terminal.as_json(value)}" for name, value in event.arguments.items())
                    row.arguments = terminal.one_line(" ".join(values), 80)
                    self._free(event.node)
            case "node_finished" | "tool_finished":
                self._row(event).worker = _short(event.worker)
                return [self._end(event.step, "failed" if getattr(event, "is_error", False) else "done", now)]
            case "step_retried" if row:
                row.remark = terminal.one_line(event.reason)
                self._end(event.step, "lost", now)
                self._begin(event.step, replace(row, began=now, ended=None, worker="", state="waiting", remark="retry"))
                return [row]
            case "node_restarted" if row:
                row.remark = "restarted"
                return [self._end(event.step, "lost", now)]
            case "reply_kept" if row:
                row.remark = "reworded, and the earlier reply stands"
            case "handed_off" | "steered":
                said = event.to if event.type == "handed_off" else " ".join(item.text for item in event.messages)
                name = event.type.replace("_", " ")
                self.rows.append(Row(name, False, now, terminal.one_line(said, 80), state="done", ended=now))
                return self.rows[-1:]
            case "model_finished":
                self.model_calls += 1
                self.tokens += event.usage.input_tokens + event.usage.output_tokens
            case "tool_progress" | "problem_reported" if row:
                row.remark = terminal.one_line(event.message)
            case "step_waiting" if row:
                row.state, row.remark = "waiting", terminal.one_line(event.reason)
            case "model_started" if row and row.state == "waiting":
                row.state, row.remark, row.worker = "running", "", _short(event.worker)
            case "run_ended":
                # The end of a child run has its steps' prefix in place of a step.
                ended = [step for step in self._open if step.startswith(event.step)]
                return [self._end(step, "failed" if event.status == "failed" else "lost", now) for step in ended]
        return []

    def _row(self, event: Event) -> Row:
        if event.step not in self._open:
            name = terminal.one_line(getattr(event, "tool", event.node), 80)
            self._begin(event.step, Row(name, event.type.startswith("tool"), event.time.timestamp()))
        return self._open[event.step]

    def _free(self, node: str) -> None:
        """A node holds no worker while its tool calls run."""
        for row in self._open.values():
            if not row.is_tool and row.name == node:
                row.worker = ""

    def _begin(self, step: str, row: Row) -> None:
        self._open[step] = row
        self.rows.append(row)

    def _end(self, step: str, state: State, now: float) -> Row:
        row = self._open.pop(step)
        row.state, row.ended = state, now
        return row


def _short(worker: str) -> str:
    """A default name is `agentq-PID@HOST`, and every container's worker has the same PID."""
    return terminal.one_line(worker.removesuffix("@local").removeprefix("agentq-"), 60)
