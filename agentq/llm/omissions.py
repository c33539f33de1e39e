"""Leaves out of a request what the provider cannot take, with a note in its place. The history keeps all of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from agentq.core.codec import digest
from agentq.errors import ModelError
from agentq.llm.conversation import with_parts
from agentq.llm.messages import Message, Part, ProviderBlock, Text, ToolResult

TOO_LONG = "It was too long for the model's context."
_NOTE = "[Something is left out here."


class Place(NamedTuple):
    """Where something is in a request's messages. `media` counts within a tool result."""

    message: int
    part: int
    media: int | None = None


class Unsendable(ModelError):
    """The request would be taken without these parts. `reasons` has a sentence for each."""

    def __init__(self, reasons: Mapping[Place, str]) -> None:
        super().__init__(" ".join(dict.fromkeys(reasons.values())), "model_rejected")
        self.reasons = reasons


def key(messages: Sequence[Message], place: Place) -> str:
    """Names it for later requests. The same content in a later message has another name, and gets its own chance."""
    message = messages[place.message]
    holder = message.parts[place.part]
    if isinstance(holder, ToolResult):
        return digest(holder.call_id, holder.text if place.media is None else holder.media[place.media], size=8)
    return digest(message.id, holder, size=8)


def first_unanswered(messages: Sequence[Message]) -> int:
    """The index from which no reply follows, so that no request with these messages is known to have been taken."""
    return next((at + 1 for at in reversed(range(len(messages))) if messages[at].role == "assistant"), 0)


def without(messages: Sequence[Message], more: Mapping[str, str] = {}) -> Sequence[Message]:
    """The messages without what their replies say was left out, and without `more`, which has reasons by `key`."""
    reasons = {name: reason for message in messages for name, reason in message.left_out.items()} | dict(more)
    if not reasons:
        return messages

    def replaced(place: Place, part: Part) -> list[Part]:
        if (reason := reasons.get(key(messages, place))) is not None:
            if isinstance(part, ToolResult):
                return [part.model_copy(update={"text": note(reason), "media": []})]
            return [] if isinstance(part, ProviderBlock) else [Text(text=note(reason))]
        if not isinstance(part, ToolResult) or not part.media:
            return [part]
        found = [reasons.get(key(messages, place._replace(media=number))) for number in range(len(part.media))]
        text = "\n".join(filter(None, [part.text, *(note(reason) for reason in found if reason)]))
        media = [item for item, reason in zip(part.media, found, strict=True) if not reason]
        return [part.model_copy(update={"text": text, "media": media})]

    return [
        with_parts(message, [new for index, old in enumerate(message.parts) for new in replaced(Place(at, index), old)])
        for at, message in enumerate(messages)
    ]


def note(reason: str) -> str:
    return f"{_NOTE} {reason}]"


def is_note(part: Part) -> bool:
    return isinstance(part, Text) and part.text.startswith(_NOTE)
