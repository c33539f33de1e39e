"""Checks the messages that are appended to a thread without a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from agentq.core import limits, payloads
from agentq.core.codec import Json
from agentq.errors import InvalidInput, describe
from agentq.llm.messages import Message, Part

Messages = Iterable[Message | str | Mapping[str, Any]]

# Providers refuse these, so one of them would fail every later turn of its thread.
_MISPLACED = {"user": ["tool_call"], "tool": ["tool_call"], "assistant": ["tool_result", "image", "document"]}


def checked(given: Messages, by: str | None) -> list[Message]:
    """Each gets `by` as its `appended_by`, in place of any that it had."""
    if isinstance(given, str | bytes | Mapping | BaseModel) or not isinstance(given, Iterable):
        raise InvalidInput('Messages go in a list, as in append([Message.user("Hi.")]).', "messages")
    items = list(given)
    if not 1 <= len(items) <= limits.APPENDED_MESSAGES:
        problem = f"One call takes 1 to {limits.APPENDED_MESSAGES:,} messages, and this one has {len(items):,}."
        raise InvalidInput(problem, "messages")
    plain = [item.model_dump(exclude_none=True) if isinstance(item, Message) else item for item in items]
    messages = [_message(*numbered) for numbered in enumerate(payloads.checked(plain, None, "messages"))]
    for id, uses in Counter(message.id for message in messages if message.id).items():
        if uses > 1 or len(id) > limits.KEY_LENGTH:
            problem = f"The id {id[:40]!r} must name one message, in up to {limits.KEY_LENGTH} characters."
            raise InvalidInput(problem, "messages")
    return [message.model_copy(update={"appended_by": by}) for message in messages]


def _message(number: int, item: Json) -> Message:
    field = f"messages.{number}"
    if isinstance(item, str):
        return Message.user(item)
    if isinstance(item, dict) and isinstance(item.get("content"), str) and "parts" not in item:
        item = {"parts": [{"type": "text", "text": item.pop("content")}]} | item
    if isinstance(item, dict) and "content" in item:
        raise InvalidInput(f"{field} must have either text as its content, or a list of parts and no content.", field)
    # What is not understood, such as another provider's tool calls, would otherwise be dropped without a word.
    if isinstance(item, dict) and (unknown := item.keys() - Message.model_fields.keys()):
        raise InvalidInput(
            f"{field} has the field {min(unknown)[:40]!r}. A message has a role, and either text as its content or "
            "a list of parts.",
            field,
        )
    try:
        message = Message.model_validate(item)
    except ValidationError as error:
        raise InvalidInput(f"{field} is not a message: {describe(error)}", field) from None
    for place, (part, given) in enumerate(zip(message.parts, item["parts"], strict=True)):
        _check_part(part, given, message.role, f"{field}.parts.{place}")
    return message


def _check_part(part: Part, given: Mapping[str, Json], role: str, field: str) -> None:
    known = type(part).model_fields
    if unknown := given.keys() - known.keys():
        raise InvalidInput(f"{field} has the field {min(unknown)[:40]!r}. Its type has: {', '.join(known)}.", field)
    if part.type in _MISPLACED[role]:
        fits = " or ".join(repr(other) for other, types in _MISPLACED.items() if part.type not in types)
        raise InvalidInput(f"{field} has the type {part.type}, so its message needs the role {fits}.", field)
