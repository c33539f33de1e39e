"""The conversation, in a form that belongs to no provider."""

import base64
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from agentq.llm import media

PARAGRAPH = "\n\n"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Text(_Frozen):
    """Words in a message, with the provider's citations if it gave any."""

    type: Literal["text"] = "text"
    text: str
    citations: list[dict[str, Any]] | None = None


def _is_none(value: object) -> bool:
    return value is None


def _is_empty(value: object) -> bool:
    return not value


class _Media(_Frozen):
    data: str | None = None
    """The bytes, in base64."""
    media_type: str | None = None
    """The type of `data`, such as `image/png`."""
    url: str | None = None
    """An address that the provider downloads it from."""
    file_id: str | None = None
    """The id of a file that was uploaded to the provider."""
    file: str | None = Field(default=None, exclude_if=_is_none)
    """The name of one of the run's files. Its bytes are read for each request, and are not stored in the history."""
    sha256: str | None = Field(default=None, exclude_if=_is_none)
    size: int | None = Field(default=None, exclude_if=_is_none)
    """Which version of `file` is meant, and its size. `ctx.files.attach` and `submit` fill them in."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.data, self.url, self.file_id, self.file].count(None) != 3:
            raise ValueError("give exactly one of data, url and file_id, or else file")
        if self.data is not None and not self.media_type:
            raise ValueError("data needs a media_type, such as 'image/png' or 'application/pdf'")
        return self

    @classmethod
    def _of(cls, data: bytes, media_type: str) -> Self:
        return cls(data=base64.b64encode(data).decode(), media_type=media_type)


class Image(_Media):
    """A JPEG, PNG, GIF or WebP for the model to see, in a prompt or in a tool's result.

    Make one with `Image.from_path("chart.png")`, `Image.from_bytes(...)`, `Image(url=...)` or `Image(file_id=...)`.
    `Image(file="chart.png")` refers to one of the run's files.
    """

    type: Literal["image"] = "image"

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        """An image of the type that its bytes show, which is `media_type` if they show none.

        Raises `InvalidInput` if models do not take that type.
        """
        # Bytes of no known type may stand in for an image in a test. An adapter refuses to send them.
        if data and media_type in media.IMAGE_TYPES and media.sniff(data) is None:
            return cls._of(data, media_type)
        return cls._of(data, media.image_type(data, "The image"))

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """Reads the file, whose bytes and not its name decide its type. Raises `InvalidInput` as `from_bytes` does."""
        data = Path(path).read_bytes()
        return cls._of(data, media.image_type(data, Path(path).name))


class Document(_Media):
    """A PDF or a text file for the model to read, in a prompt or in a tool's result.

    Make one with `Document.from_path("lease.pdf")`, `Document.from_bytes(...)`, `Document(url=...)` or
    `Document(file_id=...)`. `Document(file="lease.pdf")` refers to one of the run's files.
    """

    type: Literal["document"] = "document"

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        """A PDF, or text, which is kept as UTF-8. Name a legacy encoding in the type: `text/csv; charset=cp1252`.

        Raises `InvalidInput` for a file that is empty, is in another format such as docx, or cannot be decoded.
        """
        # Bytes of no known type may stand in for a PDF in a test. An adapter refuses to send them.
        if data and media_type == media.PDF and media.sniff(data) is None:
            return cls._of(data, media_type)
        return cls._checked(data, media_type, "The document")

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """Reads a PDF or a text file. Raises `InvalidInput` as `from_bytes` does."""
        return cls._checked(Path(path).read_bytes(), mimetypes.guess_type(path)[0] or "text/plain", Path(path).name)

    @classmethod
    def _checked(cls, data: bytes, stated: str, name: str) -> Self:
        if (text := media.document_text(data, stated, name)) is None:
            return cls._of(data, media.PDF)
        kind, _ = media.parse_type(stated)
        return cls._of(text.encode(), kind if kind.startswith("text/") or kind == "application/json" else "text/plain")


class ToolCall(_Frozen):
    """The model's request to run the tool `name`. One that you write yourself needs no `id`."""

    type: Literal["tool_call"] = "tool_call"
    id: str = ""
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class ToolResult(_Frozen):
    """The answer to the call whose id is `call_id`. With `is_error`, `text` tells the model what went wrong."""

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    name: str
    text: str
    """What the tool returned: a string as it is, anything else as JSON."""
    media: list[Annotated[Image | Document, Field(discriminator="type")]] = Field(default_factory=list)
    is_error: bool = False
    note: str = Field(default="", exclude_if=_is_empty)
    """What else the model must know of the call, such as that a person changed its arguments."""
    file: str | None = Field(default=None, exclude_if=_is_none)
    """If `text` was too long and has a part left out, the name of the run's file that has all of it."""


class ProviderBlock(_Frozen):
    """A block that only the provider understands, such as thinking. It goes back unchanged."""

    type: Literal["provider"] = "provider"
    block: dict[str, Any]

    @property
    def is_server_tool(self) -> bool:
        """Whether it is a call that the provider ran itself, such as a web search, or the result of one."""
        return str(self.block.get("type")).endswith(("_tool_use", "_tool_result"))


Part = Annotated[Text | Image | Document | ToolCall | ToolResult | ProviderBlock, Field(discriminator="type")]
Content = str | Sequence[str | Image | Document]


class Message(_Frozen):
    """One entry in a conversation. Make one with `Message.user`, `Message.assistant` or `Message.tool`."""

    role: Literal["user", "assistant", "tool"]
    parts: list[Part]
    id: str | None = None
    """Given when the message joins the history."""
    prefix: str | None = None
    """A digest of the request that a model wrote this for. Its thinking blocks are valid under that alone."""
    paused: bool = False
    """The provider paused this turn, and the next request continues it."""
    left_out: dict[str, str] = Field(default_factory=dict, exclude_if=_is_empty)
    """Why earlier parts, named by digest, could not be sent for this reply. Later requests leave them out too."""
    provider: str | None = Field(default=None, exclude_if=_is_none)
    """For a reply, whose it is. Its provider's blocks and citations go back to that provider alone."""
    model: str | None = Field(default=None, exclude_if=_is_none)
    """For a reply, the name of the model that wrote it."""
    provider_data: dict[str, Any] = Field(default_factory=dict, exclude_if=_is_empty)
    """What its provider needs again in later requests, such as the container in which it ran code."""
    appended_by: str | None = Field(default=None, exclude_if=_is_none)
    """Who added it with `thread.append`, if they are known. No model is sent this."""

    @classmethod
    def user(cls, content: Content) -> Self:
        """A user's message, of text or of a list such as `["What is this?", Image.from_path("cat.png")]`."""
        items = [content] if isinstance(content, str) else content
        return cls(role="user", parts=[Text(text=item) if isinstance(item, str) else item for item in items])

    @classmethod
    def assistant(cls, text: str = "", tool_calls: Sequence[ToolCall] = ()) -> Self:
        """A message in the model's voice."""
        return cls(role="assistant", parts=[*([Text(text=text)] if text else []), *tool_calls])

    @classmethod
    def tool(cls, results: Sequence[ToolResult]) -> Self:
        """The results of a reply's tool calls."""
        return cls(role="tool", parts=[*results, *(Text(text=result.note) for result in results if result.note)])

    @property
    def text(self) -> str:
        """Its text parts, joined, with a blank line where the provider ran a tool. No tool's result is among them."""
        return PARAGRAPH.join(filter(None, passages(self)))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Its calls, in order."""
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        """Its results, in order."""
        return [part for part in self.parts if isinstance(part, ToolResult)]


def passages(message: Message) -> list[str]:
    """What the model wrote before, between and after the tools that its provider ran."""
    found: list[list[str]] = [[]]
    for part in message.parts:
        if isinstance(part, Text):
            found[-1].append(part.text)
        elif isinstance(part, ProviderBlock) and part.is_server_tool:
            found.append([])
    return ["".join(pieces) for pieces in found]


class Usage(_Frozen):
    """The tokens of one model call, or the sum over a run's calls."""

    input_tokens: int = 0
    """All input, the cached tokens included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    web_searches: int = Field(default=0, exclude_if=_is_empty)
    """Those that the provider made for the model. Each has a price of its own."""


class Reply(_Frozen):
    """What one model call gave. A reply with tool calls has `stop_reason="tool_use"`."""

    message: Message
    stop_reason: str = "end_turn"
    usage: Usage = Field(default_factory=Usage)
    stop_detail: str = Field(default="", exclude=True, repr=False)
    """What else the provider said of why it stopped. A failure for that reason ends with this."""

    @property
    def text(self) -> str:
        """The text of its message."""
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model wants run."""
        return self.message.tool_calls
