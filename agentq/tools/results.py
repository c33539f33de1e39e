"""Turns what a tool returned into what the model is sent."""

import itertools
from contextlib import suppress
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from pydantic import ValidationError
from pydantic_core import to_json

from agentq.core import masking
from agentq.core.callables import YIELDS
from agentq.core.codec import Json, readable
from agentq.llm.messages import Document, Image, ToolCall, ToolResult

UNREADABLE = "The call ran to its end, so do not repeat it, but its result could not be read:"

_MEDIA: dict[str, type[Image | Document]] = {"image": Image, "document": Document}
_MEDIA_KEYS = {"type", "data", "media_type", "url", "file_id"}


def success(call: ToolCall, value: Any) -> ToolResult:
    """Any value has a form. This raises only what the value's own code does, such as an iterator that fails."""
    items = value if isinstance(value, list | tuple) else [value]
    media = [item for item in items if isinstance(item, Image | Document)]
    rest = [item for item in items if not isinstance(item, Image | Document)] if media else [value]
    text = "\n".join(item if isinstance(item, str) else _as_json(item, media) for item in rest)
    return ToolResult(call_id=call.id, name=call.name, text=readable(text), media=media)


def failure(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call_id=call.id, name=call.name, text=readable(text), is_error=True)


def shortened(result: ToolResult, limit: int) -> ToolResult:
    """Done before the result is first sent: a later change would void the prompt cache and the thinking after it."""
    return result.model_copy(update={"text": _cut(result.text, limit), "note": _cut(result.note, limit)})


def _cut(text: str, limit: int) -> str:
    text = masking.text(text)  # First, since half of a secret would not be found.
    if len(text) <= limit:
        return text
    return f"{text[: limit - limit // 4]}\n[... {len(text) - limit:,} characters left out ...]\n{text[-(limit // 4) :]}"


def _as_json(value: Any, media: list[Image | Document]) -> str:
    opened: dict[int, object] = {}
    return to_json(_without_media(readable(value, lambda odd: _plainer(odd, opened)), media)).decode()


def _without_media(data: Json, media: list[Image | Document]) -> Json:
    """Moves images and documents to `media`. They are found by their JSON, which is all that a child run gives."""
    if isinstance(data, list):
        return [_without_media(item, media) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() >= _MEDIA_KEYS and (kind := _MEDIA.get(str(data["type"]))):
        with suppress(ValidationError):
            media.append(kind.model_validate(data))
            mark = f"[attachment {len(media)}: {data['type']}]"
            others = {key: item for key, item in data.items() if key not in kind.model_fields}
            return {"attachment": mark} | _without_media(others, media) if others else mark
    return {key: _without_media(item, media) for key, item in data.items()}


def _plainer(value: Any, opened: dict[int, object]) -> Any:
    """One step towards JSON. Libraries are known by what their objects can do, so that none is imported."""
    kind = type(value)
    with suppress(Exception):
        if kind.__name__ in ("NaTType", "NAType"):
            return None
        if hasattr(kind, "iloc"):
            return _from_pandas(value)
        if hasattr(kind, "_repr_png_") and (png := value._repr_png_()):  # As a notebook shows Pillow's images.
            return Image.from_bytes(png, "image/png")
        if hasattr(kind, "itertext"):  # An XML element has keys and a length, but its text is in neither.
            return ElementTree.tostring(value, encoding="unicode")
        if kind.__module__ == "numpy" and value.dtype.kind in ("m", "M"):
            return value.astype(str).tolist()  # As Python's own types, numpy's times would be counts of nanoseconds.
        for method in ("to_dicts", "to_pylist", "tolist", "to_dict"):
            if hasattr(kind, method) and type(plain := getattr(value, method)()) is not kind:
                return plain
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # A database's row.
            return dict(value)
        if hasattr(kind, "__iter__") and hasattr(kind, "__len__"):
            return [*itertools.islice(value, YIELDS), *(["..."] if len(value) > YIELDS else [])]
        if kind is SimpleNamespace or not any(
            {"__str__", "__repr__"} & vars(base).keys() for base in kind.__mro__[:-1]
        ):
            # Each is opened once, or objects that all refer to each other would take for ever.
            if id(value) not in opened:
                opened[id(value)] = value
                names = [*getattr(value, "__dict__", ()), *getattr(kind, "__slots__", ())]
                if public := {name: getattr(value, name) for name in names if not name.startswith("_")}:
                    return public
        else:
            return str(value)
    return f"<{kind.__name__}>"


def _from_pandas(table: Any) -> Any:
    """A frame's rows, or a series. The index is kept unless it only counts the rows."""
    counts = table.index.names == [None] and list(table.index) == list(range(len(table)))
    if table.ndim == 1:
        if counts:
            return table.tolist()
        return table.to_dict() if table.index.is_unique else list(table.items())
    table = table if counts else table.reset_index(allow_duplicates=True)
    if table.columns.is_unique:
        return table.to_dict("records")
    return {"columns": list(table.columns), "rows": list(table.itertuples(index=False, name=None))}
