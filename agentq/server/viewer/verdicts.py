"""What people made of the tool calls in a transcript, which itself has the model's arguments and an error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentq.engine.tool_calls.approval import DENIED, edited_arguments
from agentq.events import Event
from agentq.llm.messages import Message, ToolResult


@dataclass(frozen=True)
class Verdict:
    is_denied: bool = False
    edit: str | None = None
    """The arguments that it ran with, as JSON."""


class Denials:
    """A hook may have reworded the result, so a run's events are asked too. A thread's earlier turns have none here."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._results: set[tuple[str, str | None]] = set()
        self.steps: set[str] = set()
        for event in events:
            if event.type == "answered" and event.decision == "denied":
                self.steps.add(event.step.rpartition(".")[0])
            elif event.type == "tool_finished" and (event.step in self.steps or _says_so(event.is_error, event.result)):
                self.steps.add(event.step)
                self._results.add((event.call_id, event.result))

    def has(self, result: ToolResult) -> bool:
        return _says_so(result.is_error, result.text) or (result.call_id, result.text) in self._results


def of(messages: Sequence[Message], events: Iterable[Event] = ()) -> list[dict[str, Verdict]]:
    """For each message, the verdicts on its calls or results by the call's id, which another turn may use again."""
    denials, found = Denials(events), [dict[str, Verdict]() for _ in messages]
    for at, message in enumerate(messages):
        for result in message.tool_results:
            verdict = Verdict(denials.has(result), edited_arguments(result))
            found[at][result.call_id] = found[max(at - 1, 0)][result.call_id] = verdict
    return found


def _says_so(is_error: bool, text: str | None) -> bool:
    return is_error and (text or "").startswith(DENIED)
