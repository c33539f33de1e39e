"""Images and documents as the API takes them, and its limits on them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import imagesize  # type: ignore[import-untyped]

from agentq.errors import InvalidInput
from agentq.llm import media
from agentq.llm.messages import Document, Image
from agentq.llm.omissions import Place

REQUEST_BYTES = 32_000_000
_SIDE = 8000
_MANY_IMAGES = 20
_SIDE_AMONG_MANY = 2000


@dataclass(frozen=True)
class Attachment:
    place: Place
    block: dict[str, Any]
    longest_side: int = 0
    """In pixels. It is 0 or less where it is not known."""

    @property
    def size(self) -> int:
        return len(self.block["source"].get("data", ""))


def attach(item: Image | Document, place: Place) -> Attachment:
    """Raises `InvalidInput` if the API would refuse it."""
    name, side = f"The {item.type}", 0
    if item.url:
        source = {"type": "url", "url": item.url}
    elif item.file_id:
        source = {"type": "file", "file_id": item.file_id}
    else:
        data = media.from_base64(item.data or "", name)
        if isinstance(item, Image):
            source = _base64(data, media.image_type(data, name))
            width, height = imagesize.get(io.BytesIO(data))
            if (side := max(width, height)) > _SIDE:
                raise InvalidInput(f"{name} is {width} by {height} pixels. Scale it to {_SIDE:,} a side or less.")
        elif (text := media.document_text(data, item.media_type or "", name)) is None:
            source = _base64(data, media.PDF)
        else:
            source = {"type": "text", "media_type": "text/plain", "data": text}
    return Attachment(place, {"type": item.type, "source": source}, side)


def too_many_images(attachments: Sequence[Attachment], unanswered: int) -> dict[Place, str]:
    """The images to leave out, where there are so many that a smaller limit on their sides applies."""
    images = [item for item in attachments if item.block["type"] == "image"]
    large = [item for item in images if item.longest_side > _SIDE_AMONG_MANY]
    if len(images) <= _MANY_IMAGES or not large:
        return {}
    # More go than must, since each omission voids the prompt cache from there on.
    seen = sum(item.place.message < unanswered for item in images)
    oldest = images[: max(len(images) - _MANY_IMAGES, min(seen, len(images) - _MANY_IMAGES // 2))]
    chosen = large if len(large) < len(oldest) and large[-1].place.message < unanswered else oldest
    reason = (
        f"A request with more than {_MANY_IMAGES} images takes none over {_SIDE_AMONG_MANY:,} pixels a side. "
        "Send fewer images, or smaller ones."
    )
    return {item.place: reason for item in chosen}


def to_shed(attachments: Sequence[Attachment], excess: int, unanswered: int) -> list[Place]:
    """The oldest that free `excess` bytes, and a quarter of a request more among those that the model has seen."""
    chosen = []
    for item in attachments:
        if item.size and excess > (-REQUEST_BYTES // 4 if item.place.message < unanswered else 0):
            chosen.append(item.place)
            excess -= item.size
    return chosen


def _base64(data: bytes, media_type: str) -> dict[str, str]:
    return {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
