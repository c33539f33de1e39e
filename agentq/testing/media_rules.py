"""The rules by which the Messages API refuses an image or a document."""

import base64
import io
import re
from collections.abc import Iterator
from typing import Any

import imagesize  # type: ignore[import-untyped]

Json = dict[str, Any]

_BEGINNINGS = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}


def problems(request: Json) -> Iterator[str]:
    """The refusals that have a message and no code."""
    for path, block in _media(request):
        source, kind = block["source"], block["source"].get("media_type")
        if request["messages"][int(path.split(".")[1])]["role"] != "user":
            yield f"{path}: {block['type']} blocks are not permitted within assistant turns"
        if source["type"] in ("url", "file"):
            if not (source.get("url") or source.get("file_id")):
                yield f"{path}.source: needs a url or a file_id"
        elif not source["data"].strip():
            yield f"{path}.source.data: {block['type']} cannot be empty"
        elif source["type"] == "base64" and _bytes(source) is None:
            yield f"{path}.source.data: invalid base64 data"
        elif block["type"] == "document":
            if (source["type"], kind) not in (("base64", "application/pdf"), ("text", "text/plain")):
                yield f"{path}.source.media_type: a document is 'application/pdf' in base64, or 'text/plain' as text"
        elif kind not in _BEGINNINGS:
            yield f"{path}.source.media_type: Input should be one of {', '.join(_BEGINNINGS)}"
        elif not re.match(_BEGINNINGS[kind], _bytes(source) or b"", re.DOTALL):
            yield f"{path}.source.data: Image does not match the provided media type {kind}"


def coded_problem(request: Json) -> tuple[str, str, list[str]] | None:
    """A refusal's message, error code and paths, for a request with no `problems`."""
    media = list(_media(request))
    limit = 2000 if sum(block["type"] == "image" for _, block in media) > 20 else 8000
    sent = [(path, block["type"], data) for path, block in media if (data := _bytes(block["source"]))]
    if paths := [path for path, kind, data in sent if kind == "image" and max(imagesize.get(io.BytesIO(data))) > limit]:
        return f"An image's dimensions exceed {limit} pixels.", "image_dimensions_too_large", paths
    if paths := [path for path, kind, data in sent if kind == "document" and b"%PDF-" not in data[:1024]]:
        return "The PDF is not valid.", "media_processing_failed", paths
    return None


def _media(request: Json) -> Iterator[tuple[str, Json]]:
    def within(holder: Json, at: str) -> Iterator[tuple[str, Json]]:
        for index, block in enumerate(content if isinstance(content := holder.get("content"), list) else []):
            if block["type"] in ("image", "document"):
                yield f"{at}.content.{index}", block
            elif block["type"] == "tool_result":
                yield from within(block, f"{at}.content.{index}")

    for index, message in enumerate(request["messages"]):
        yield from within(message, f"messages.{index}")


def _bytes(source: Json) -> bytes | None:
    try:
        return base64.b64decode(source["data"], validate=True) if source["type"] == "base64" else None
    except ValueError:
        return None


def size_without_files(node: Any) -> int:
    """The characters of its text. An image or a PDF is paid for by what it shows, and counts as 6,000."""
    if isinstance(node, dict):
        return 6000 if node.get("type") == "base64" else size_without_files(list(node.values()))
    return sum(map(size_without_files, node)) if isinstance(node, list) else len(str(node))
