"""Turns typed values into JSON and back."""

import hashlib
import types
from functools import cached_property, lru_cache
from typing import Any, Generic, NotRequired, TypeVar, Union, get_args, get_origin

from pydantic import TypeAdapter
from pydantic_core import to_json
from typing_extensions import TypedDict

T = TypeVar("T")
Json = Any


class Stored(TypedDict):
    """A value between two steps. `type` names the member of a union, since two models can have the same JSON."""

    json: Json
    type: NotRequired[str]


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
        stored = Stored(json=self.to_json(value))
        to_json(stored)  # Text with a lone surrogate fails here, where the step can still report it.
        if len(self.members) > 1 and type(value) in self.members:
            stored["type"] = _name(type(value))
        return stored

    def load(self, stored: Stored) -> T:
        member = next((member for member in self.members if _name(member) == stored.get("type")), None)
        return (self if member is None else value_type(member)).from_json(stored["json"])


def value_type(annotation: Any) -> ValueType[Any]:
    """The `ValueType` of an annotation, kept because building its validator is slow."""
    try:
        return _cached_value_type(annotation)
    except TypeError:
        return ValueType(annotation)


@lru_cache(maxsize=1024)
def _cached_value_type(annotation: Any) -> ValueType[Any]:
    return ValueType(annotation)


def members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _name(annotation: Any) -> str:
    if annotation is type(None):
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")


def digest(*parts: Any, size: int = 12) -> str:
    """A short name for some JSON values, safe in a key whatever text they hold."""
    return hashlib.blake2b(to_json(parts), digest_size=size).hexdigest()
