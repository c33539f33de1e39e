"""What stands in for the world when a past run is replayed. `agentq.testing` provides it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from agentq.core.codec import Json
from agentq.core.signals import Signal
from agentq.llm.messages import Message, Reply, ToolResult
from agentq.llm.model import ModelRequest
from agentq.store.records import Claim
from agentq.store.schema import Question


@dataclass(frozen=True)
class PlayedReply:
    model: str
    """Which of the models that were offered gave it."""
    reply: Reply
    left_out: dict[str, str]


@dataclass(eq=False)
class PlayedResult(Signal):
    """The tool call ends with this, which has been through its hooks already."""

    result: ToolResult


class Playback(Protocol):
    """Where the record has no answer, a method raises `Park`, and the step is not entered again."""

    def reply(self, claim: Claim, slot: int, requests: Mapping[str, ModelRequest]) -> PlayedReply:
        """`requests` has what each of the call's models would be sent, by name. Raises a recorded `ModelError`."""

    def call_tool(self, claim: Claim, call_id: str, name: str, arguments: Json, is_agent: bool) -> None:
        """Raises `PlayedResult`, unless the tool is an agent, whose child run is replayed in turn."""

    def answer(self, claim: Claim, slot: int, question: Question) -> Json:
        """As a step that asks a person ends."""

    def steers(self, claim: Claim) -> list[Message]:
        """Those that joined the run's main line before its next model call. Each is given once."""

    def remembered(self, claim: Claim, slot: int, asked: str) -> Json:
        """The journal's entry for a call such as `once`, or None if the call is to be made."""
