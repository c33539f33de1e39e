"""How many tokens a request has, roughly, with no call to the model."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import to_json

from agentq.llm.media import PDF
from agentq.llm.messages import Document, Image, Part, ToolResult
from agentq.llm.model import ModelRequest


@dataclass(frozen=True)
class Scale:
    bytes_per_token: int
    media_tokens: int
    """For an image, a PDF, or a document that the provider fetches."""

    def of_request(self, request: ModelRequest) -> int:
        """The system prompt, the tools, the output schema and the messages."""
        fixed = sum(len(to_json(item)) for item in (request.system, request.tools, request.output_schema) if item)
        return self.of_size(fixed) + self.of_parts(part for message in request.messages for part in message.parts)

    def of_parts(self, parts: Iterable[Part]) -> int:
        return self.of_size(sum(map(self._size, parts)))

    def of_size(self, size: int) -> int:
        return size // self.bytes_per_token

    def _size(self, part: Part) -> int:
        if isinstance(part, Document) and part.data is not None and part.media_type != PDF:
            return len(part.data) * 3 // 4
        if isinstance(part, Document) and part.size is not None and part.media_type != PDF:
            return part.size
        if isinstance(part, Image | Document):
            return self.media_tokens * self.bytes_per_token
        media = part.media if isinstance(part, ToolResult) else []
        return len(to_json(part, exclude={"media"})) + sum(map(self._size, media))


TYPICAL = Scale(bytes_per_token=4, media_tokens=2000)
GENEROUS = Scale(bytes_per_token=3, media_tokens=5000)
"""More than ordinary content has, for what a call reserves."""
