"""The conversation, in a form that belongs to no provider."""

import base64
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Text(_Frozen):
    type: Literal["text"] = "text"
    text: str
    citations: list[dict[str, Any]] | None = None


class _Media(_Frozen):
    data: str | None = None
    """The bytes, in base64."""
    media_type: str | None = None
    url: str | None = None
    file_id: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.data, self.url, self.file_id].count(None) != 2:
            raise ValueError("give exactly one of data, url and file_id")
        if self.data is not None and not self.media_type:
            raise ValueError("data needs a media_type, such as 'image/png' or 'application/pdf'")
        return self

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str) -> Self:
        return cls(data=base64.b64encode(data).decode(), media_type=media_type)

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        return cls.from_bytes(Path(path).read_bytes(), mimetypes.guess_type(path)[0] or "text/plain")


class Image(_Media):
    type: Literal["image"] = "image"


class Document(_Media):
    type: Literal["document"] = "document"


class ToolCall(_Frozen):
    type: Literal["tool_call"] = "tool_call"
    id: str = ""
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class ToolResult(_Frozen):
    type: Literal["tool_result"] = "tool_result"
    call_id: str
    name: str
    text: str
    """What the tool returned: a string as it is, anything else as JSON."""
    media: list[Annotated[Image | Document, Field(discriminator="type")]] = Field(default_factory=list)
    is_error: bool = False


class ProviderBlock(_Frozen):
    """A block that only the provider understands, such as thinking. It goes back unchanged."""

    type: Literal["provider"] = "provider"
    block: dict[str, Any]


Part = Annotated[Text | Image | Document | ToolCall | ToolResult | ProviderBlock, Field(discriminator="type")]
Content = str | Sequence[str | Image | Document]


class Message(_Frozen):
    role: Literal["user", "assistant", "tool"]
    parts: list[Part]
    id: str | None = None
    """Given when the message joins the history."""
    prefix: str | None = None
    """A digest of the request that a model wrote this for. Its thinking blocks are valid under that alone."""
    paused: bool = False
    """The provider paused this turn, and the next request continues it."""

    @classmethod
    def user(cls, content: Content) -> Self:
        items = [content] if isinstance(content, str) else content
        return cls(role="user", parts=[Text(text=item) if isinstance(item, str) else item for item in items])

    @classmethod
    def assistant(cls, text: str = "", tool_calls: Sequence[ToolCall] = ()) -> Self:
        return cls(role="assistant", parts=[*([Text(text=text)] if text else []), *tool_calls])

    @classmethod
    def tool(cls, results: Sequence[ToolResult]) -> Self:
        return cls(role="tool", parts=list(results))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def tool_results(self) -> list[ToolResult]:
        return [part for part in self.parts if isinstance(part, ToolResult)]


class Usage(_Frozen):
    input_tokens: int = 0
    """All input, the cached tokens included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Reply(_Frozen):
    """What one model call gave."""

    message: Message
    stop_reason: str = "end_turn"
    usage: Usage = Field(default_factory=Usage)

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.tool_calls
