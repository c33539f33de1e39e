"""Marks a reply with the provider that wrote it, and keeps that provider's private parts from the others."""

from collections.abc import Sequence
from itertools import groupby

from agentq.llm.conversation import well_formed
from agentq.llm.endpoints import Endpoint
from agentq.llm.messages import Message, Part, ProviderBlock, Text
from agentq.llm.providers import ANTHROPIC


def readable_by(endpoint: Endpoint, messages: Sequence[Message]) -> Sequence[Message]:
    """The conversation without what only other providers understand, and with what only they refused."""
    provider, is_named = endpoint.provider, bool(endpoint.named_provider)

    def is_own(message: Message) -> bool:
        # Version 0.1 signed no reply, and only Claude's have a prefix. A model that names no provider may wrap Claude.
        if message.provider is None and message.prefix and is_named:
            return provider == ANTHROPIC
        return message.provider in (None, provider)

    if all(map(is_own, messages)):
        return messages
    return well_formed([message if is_own(message) else _shared(message) for message in messages])


def signed(message: Message, endpoint: Endpoint, had_choice: bool) -> Message:
    """A reply with its author. That of a lone model of the user's own stays equal to the message that it gave."""
    if had_choice or endpoint.named_provider or any(map(_is_private, message.parts)):
        return message.model_copy(update={"provider": endpoint.provider, "model": endpoint.name})
    return message


def _shared(message: Message) -> Message:
    """Citations cut a sentence into parts, which other providers would take for paragraphs."""
    parts: list[Part] = []
    for is_text, group in groupby(message.parts, lambda part: isinstance(part, Text | ProviderBlock)):
        run = list(group)
        parts += [Text(text=Message(role=message.role, parts=run).text)] if is_text else run
    return message.model_copy(
        update={"parts": parts, "prefix": None, "paused": False, "left_out": {}, "provider_data": {}}
    )


def _is_private(part: Part) -> bool:
    return isinstance(part, ProviderBlock) or (isinstance(part, Text) and bool(part.citations))
