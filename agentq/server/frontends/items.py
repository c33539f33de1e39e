"""What a chat page shows, in a form that belongs to neither protocol. It comes from events or from a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agentq.llm.messages import PARAGRAPH, Message, ProviderBlock

NO_RESULT = "The run ended before this call had a result."
QUESTION, INTERRUPT = "agentq_question", "agentq_interrupt"
"""The tools whose calls stand for what a run asks outside any call."""

_STORED = "stored-"


@dataclass(kw_only=True)
class Item:
    id: str
    child: str | None = None
    """The child run that it is from."""


@dataclass(kw_only=True)
class Heard(Item):
    """A user's message. In a turn, it is a steer."""

    message: Message


@dataclass(kw_only=True)
class Said(Item):
    """Text or reasoning. It is emptied if its model call is discarded, and the next attempt has the same id."""

    kind: Literal["text", "reasoning"]
    reply: str
    """Shared by all that one model call gave."""
    text: str = ""
    is_whole: bool = False
    is_kept: bool = False
    """Its model call has finished, so it can no longer be discarded."""


@dataclass(kw_only=True)
class Call(Item):
    reply: str
    tool: str
    arguments: dict[str, Any]
    result: str | None = None
    is_error: bool = False
    is_denied: bool = False
    asked: str | None = None
    """The id of the last request for a person that was about it."""
    is_stand_in: bool = False
    """No model made it. It stands for a question, an interrupt or a plan's review."""


@dataclass(kw_only=True)
class Handoff(Item):
    agent: str
    to: str


@dataclass(kw_only=True)
class ChildRun(Item):
    run_id: str
    agent: str
    call: str | None
    """The tool call that started it."""
    status: str = "running"
    error: str | None = None
    text: str = ""
    """Its last whole reply."""


def named(run_id: str, *parts: object) -> str:
    """An id for a page. It names the run, so that what a page sends back can reach no other."""
    return ":".join(map(str, (run_id, *parts)))


def run_of(id: str) -> str:
    return id.partition(":")[0]


def stored_id(message: Message) -> str:
    return f"{_STORED}{message.id}"


def is_stored(id: str) -> bool:
    """Whether a page got this message from the thread's history. If it sends it back, that is no new message."""
    return id.startswith(_STORED)


def of_history(messages: Sequence[Message]) -> list[Item]:
    items: list[Item] = []
    calls: dict[str, Call] = {}
    for message in messages:
        id = stored_id(message)
        for result in message.tool_results:
            if call := calls.pop(result.call_id, None):
                call.result, call.is_error = result.text, result.is_error
        if message.role == "user":
            items.append(Heard(id=id, message=message))
        elif message.role == "assistant":
            if thought := _reasoning(message):
                items.append(Said(id=f"{id}-reasoning", kind="reasoning", reply=id, text=thought))
            if message.text:
                items.append(Said(id=id, kind="text", reply=id, text=message.text))
            for number, made in enumerate(message.tool_calls):
                calls[made.id] = Call(id=f"{id}-{number}", reply=id, tool=made.name, arguments=made.arguments)
                calls[made.id].result, calls[made.id].is_error = NO_RESULT, True
                items.append(calls[made.id])
    return items


def _reasoning(message: Message) -> str:
    blocks = (part.block for part in message.parts if isinstance(part, ProviderBlock))
    return PARAGRAPH.join(str(block["thinking"]) for block in blocks if block.get("thinking"))
