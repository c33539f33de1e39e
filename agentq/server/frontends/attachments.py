"""A user's message as a page sends it and shows it. A file travels as a data URL, or as a web address."""

import mimetypes
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from agentq.errors import InvalidInput
from agentq.llm import media
from agentq.llm.messages import PARAGRAPH, Document, Image, Message, Text

Prompt = str | list[str | Image | Document]


class File(NamedTuple):
    media_type: str
    url: str


def prompt(parts: Sequence[str | File]) -> Prompt:
    """The agent's input. Text alone is a string, so that an agent that takes no files can have it."""
    given = [part for part in parts if not isinstance(part, str) or part.strip()]
    if not given:
        raise InvalidInput("The last message is empty. Send some text or a file.", "messages")
    if all(isinstance(part, str) for part in given):
        return PARAGRAPH.join(map(str, given))
    try:
        return [part if isinstance(part, str) else _attached(part) for part in given]
    except InvalidInput as error:
        raise InvalidInput(str(error), "messages") from None


def shown(message: Message) -> Iterator[str | File]:
    """A file that a page cannot fetch by itself is named in its place."""
    for part in message.parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, Image | Document):
            url = part.url or (part.data and f"data:{part.media_type};base64,{part.data}")
            usual = "image/*" if isinstance(part, Image) else media.PDF
            yield File(part.media_type or usual, url) if url else f"[{part.file or part.type}]"


def _attached(file: File) -> Image | Document:
    media_type = file.media_type or mimetypes.guess_type(file.url[:2000])[0] or "text/plain"
    kind = Image if media_type.startswith("image/") else Document
    if file.url.startswith(("https://", "http://")):
        return kind(url=file.url)
    header, comma, data = file.url.partition(",")
    if not (header.startswith("data:") and comma):
        raise InvalidInput(f"A file needs a data: URL or a web address. {file.url[:40]!r} is neither.")
    content = media.from_base64(data, "A file") if header.endswith(";base64") else unquote_to_bytes(data)
    return kind.from_bytes(content, media_type)
