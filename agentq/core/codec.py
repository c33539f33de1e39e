"""Turns typed values into JSON and back."""

import base64
import dataclasses
import hashlib
import math
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Generic, NotRequired, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json, to_jsonable_python
from typing_extensions import TypedDict

T = TypeVar("T")
Json = Any


class Stored(TypedDict):
    """A value between two steps.

    Two members of a union can have the same JSON, so `type` names the value's own, followed by its items' if it is a
    list, tuple or dict. Inside a model, that takes a discriminator.
    """

    json: Json
    type: NotRequired[list[Any]]


class ValueType(Generic[T]):
    def __init__(self, annotation: Any) -> None:
        self.annotation: Any = type(None) if annotation is None else annotation
        self.members = members(self.annotation)

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.annotation)

    @property
    def name(self) -> str:
        return " | ".join(map(_name, self.members))

    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def check(self, value: Any) -> T:
        return self.adapter.validate_python(value)

    def to_json(self, value: Any) -> Json:
        return self.adapter.dump_python(self.check(value), mode="json", by_alias=True, round_trip=True)

    def from_json(self, data: Json) -> T:
        return self.adapter.validate_json(to_json(data))

    def store(self, value: Any) -> Stored:
        value = self.check(value)
        stored = Stored(json=self.adapter.dump_python(value, mode="json", by_alias=True, round_trip=True))
        if tag := self._tag(value):
            stored["type"] = tag
        self.load(stored)  # What cannot be encoded or read back fails here, where the step can still report it.
        return stored

    def load(self, stored: Stored) -> T:
        tag, data = stored.get("type"), stored["json"]
        if not tag:
            return self.from_json(data)
        member = next((member for member in self.members if _name(member) == tag[0]), None)
        if member is None:
            return self.from_json(data)
        whole: Any = value_type(member).from_json(data)
        if kinds := tag[1:] and _item_types(member, len(whole)):
            items = zip(kinds, data.values() if isinstance(data, dict) else data, tag[1:], strict=True)
            loaded = [kind.load(Stored(json=item, type=item_tag)) for kind, item, item_tag in items]
            whole = dict(zip(whole, loaded, strict=True)) if isinstance(whole, dict) else type(whole)(loaded)
        return cast(T, whole)

    def _tag(self, value: Any) -> list[Any]:
        fitting = [member for member in self.members if (get_origin(member) or member) is type(value)]
        if len(fitting) != 1:
            return []
        kinds = _item_types(fitting[0], len(value)) if get_origin(fitting[0]) in (list, tuple, dict) else []
        items = value.values() if isinstance(value, dict) else value
        tags = [kind._tag(item) for kind, item in zip(kinds, items, strict=False)] if kinds else []
        if any(tags):
            return [_name(fitting[0]), *tags]
        return [_name(fitting[0])] if len(self.members) > 1 else []


def _item_types(container: Any, count: int) -> list[ValueType[Any]]:
    """The type of each item of a list or tuple, or of each value of a dict."""
    arguments = [argument for argument in get_args(container) if argument is not ...]
    if get_origin(container) is tuple and ... not in get_args(container):
        return list(map(value_type, arguments))
    return [value_type(arguments[-1])] * count if arguments else []


def value_type(annotation: Any) -> ValueType[Any]:
    """The `ValueType` of an annotation, kept because building its validator is slow."""
    try:
        return _cached_value_type(annotation, _spelling(annotation))
    except TypeError:
        return ValueType(annotation)


@lru_cache(maxsize=1024)
def _cached_value_type(annotation: Any, spelling: object) -> ValueType[Any]:
    return ValueType(annotation)


def _spelling(annotation: Any) -> object:
    """Tells apart annotations that are equal but validate differently, as `int | float` and `float | int` do."""
    if isinstance(annotation, type):
        return annotation
    return type(annotation), annotation, *map(_spelling, get_args(annotation))


def members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _name(annotation: Any) -> str:
    if annotation is type(None):
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")


def digest(*parts: Any, size: int = 12) -> str:
    """A short name for some JSON values, safe in a key whatever text they hold."""
    return hashlib.blake2b(to_json(parts), digest_size=size).hexdigest()


_READABLE_DEPTH = 64


def readable(value: Any, fallback: Callable[[Any], Any] = str) -> Json:
    """Any value as plain JSON for a reader, such as a model. It need not load again, so nothing is refused.

    Secrets stay masked, NaN and infinity become words, and bytes that are not UTF-8 become base64. `fallback` is given
    each object that has no JSON form, and what it returns is converted in turn. Iterators are read to their end.
    """

    def convert(item: Any, around: tuple[int, ...]) -> Json:
        if item is None or type(item) in (bool, int):
            return item
        if type(item) is str:
            return item.encode(errors="replace").decode()
        if type(item) is float:
            return item if math.isfinite(item) else to_json(item).decode()
        if isinstance(item, bytes | bytearray):
            try:
                return item.decode()
            except UnicodeDecodeError:
                return base64.b64encode(item).decode()
        if id(item) in around or len(around) > _READABLE_DEPTH:
            return "..."
        around = (*around, id(item))
        if isinstance(item, Mapping):
            pairs = ((convert(key, around), convert(entry, around)) for key, entry in item.items())
            return {key if isinstance(key, str) else to_json(key).decode(): entry for key, entry in pairs}
        if isinstance(item, list | tuple | Set | deque | Iterator):
            return [convert(entry, around) for entry in item]
        if isinstance(item, BaseModel) or (dataclasses.is_dataclass(item) and not isinstance(item, type)):
            with suppress(Exception):  # Its own serializers come first, but one odd field must not lose the others.
                return convert(to_jsonable_python(item, fallback=lambda odd: convert(odd, around)), around)
            if isinstance(item, BaseModel):
                return convert(item.model_dump(by_alias=True, warnings=False), around)
            return convert({field.name: getattr(item, field.name) for field in dataclasses.fields(item)}, around)
        try:
            known = to_jsonable_python(item)
        except Exception:
            known = str.__str__(item) if isinstance(item, str) else fallback(item)
        return convert(known, around)

    return convert(value, ())
