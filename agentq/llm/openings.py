"""A run's input as a user's message. Its thread gets this if it is a steer, or is interrupted before it speaks."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from agentq.core.codec import Json, digest
from agentq.llm.messages import Document, Image, Message

_STEER = "steer-"


def opening_message(input: Json, schema: Mapping[str, Json], run_id: str, steers: bool) -> Message | None:
    """A prompt as it is, and any other input as JSON. An input with a secret field never goes to the model whole."""
    if input is None or b'"writeOnly":true' in to_json(schema):
        return None
    id = (_STEER if steers else "") + digest(run_id, size=6)
    return Message.user(_content(input)).model_copy(update={"id": id})


def is_steer(message: Message) -> bool:
    return (message.id or "").startswith(_STEER)


def _content(input: Json) -> str | list[str | Image | Document]:
    if isinstance(input, list):
        with suppress(ValidationError):
            return TypeAdapter(list[str | Image | Document]).validate_python(input)
    return input if isinstance(input, str) else to_json(input).decode()
