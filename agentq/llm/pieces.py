"""Cuts a conversation into pieces that each fit a request, even where one message alone does not."""

from collections import deque
from collections.abc import Iterable, Iterator

from agentq.errors import InvalidInput
from agentq.llm import media, wording
from agentq.llm.messages import Document, Image, Message, Part, ProviderBlock, Text, ToolCall, ToolResult
from agentq.llm.tokens import TYPICAL


def as_prose(messages: Iterable[Message]) -> list[Message]:
    """A message for each part, with calls, results and text documents as plain text, which can be cut anywhere."""
    return [
        Message(role=message.role, parts=[plain], id=message.id)
        for message in messages
        for part in message.parts
        for plain in _plain(part)
    ]


def take(prose: list[Message], tokens: int) -> tuple[list[Message], list[Message]]:
    """A first piece of about this many tokens, which is never empty, and the rest."""
    piece: list[Message] = []
    rest, room = deque(prose), tokens
    while rest and (size := TYPICAL.of_parts(rest[0].parts)) <= room:
        piece.append(rest.popleft())
        room -= size
    # A text is cut only if it would not fit the next piece either.
    if rest and size > tokens and room > tokens // 4 and (text := rest[0].text):
        end = max(len(text) * room // size, 1)
        end = text.rfind("\n", end // 2, end) + 1 or text.rfind(" ", end // 2, end) + 1 or end
        piece.append(rest[0].model_copy(update={"parts": [Text(text=text[:end])]}))
        rest[0] = rest[0].model_copy(update={"parts": [Text(text=text[end:])]})
    elif rest and not piece:
        piece.append(rest.popleft())
    return piece, list(rest)


def _plain(part: Part) -> Iterator[Text | Image | Document]:
    match part:
        case ToolCall():
            yield Text(text=wording.of_tool_part(part))
        case ToolResult():
            yield Text(text=wording.of_tool_part(part))
            yield from (plain for item in part.media for plain in _plain(item))
        case Document(data=str(data), media_type=str(stated)):
            try:
                text = media.document_text(media.from_base64(data, ""), stated, "")
            except InvalidInput:  # The adapter says what is wrong with it.
                text = None
            yield part if text is None else Text(text=wording.of_document(text))
        case ProviderBlock():
            pass
        case _:
            yield part
