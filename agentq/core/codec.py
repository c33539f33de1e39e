"""Turns typed values into JSON and back."""

import base64
import copy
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
from pydantic_core import from_json, to_json, to_jsonable_python
from typing_extensions import TypedDict

from agentq.core.values import changes, given, refusals, snapshots, validators
from agentq.core.values.slots import Slot
from agentq.errors import Unstorable, encodable

T = TypeVar("T")
Json = Any


class Stored(TypedDict):
    """A value between two steps.

    `json` is what its type writes, which is all that HTTP and Celery clients see. It is validated on the way back, so
    that a deploy may change the type. The other keys put right what that loses, and most values need none of them.
    """

    json: Json
    type: NotRequired[list[Any]]
    """Its member of a union, followed by those of its items if it is a list, tuple or dict."""
    changes: NotRequired[Json]
    """The places where the validated JSON differs from the value."""
    unset: NotRequired[Json]
    """The fields of its models that were left to their defaults."""
    whole: NotRequired[Json]
    """A snapshot of a value whose JSON does not validate, as when it has NaN or is written under other aliases."""
    given: NotRequired[Json]
    """A snapshot of a value from a sender who did not know its type."""


def notes(stored: Stored) -> Json:
    """All but the JSON, or None. A run's input and output keep them in a place of their own."""
    return {key: item for key, item in stored.items() if key != "json"} or None


def with_notes(data: Json, kept: Json) -> Stored:
    return cast(Stored, {**(kept or {}), "json": data})


class ValueType(Generic[T]):
    """An annotation, and the way of its values to JSON and back."""

    def __init__(self, annotation: Any) -> None:
        self.annotation: Any = type(None) if annotation is None else annotation
        self.members = members(self.annotation)
        self._slot = Slot((self.annotation,))

    @cached_property
    def adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.annotation)

    @property
    def name(self) -> str:
        return " | ".join(map(_name, self.members))

    def schema(self) -> dict[str, Any]:
        return copy.deepcopy(self._schema)

    def check(self, value: Any) -> T:
        """Validates a value that users' code made. The models in it were validated when they were made."""
        return cast(T, self._checker.validate_python(value))

    def takes_as_it_is(self, value: Any, source: "ValueType[Any]") -> bool:
        """Whether a value that has passed the validators of `source` has passed those of this type."""
        if source is self:
            return True
        others = tuple(member for member in source.members if member not in self.members)
        return len(others) < len(source.members) and not Slot(others).admits(value)

    def from_json(self, data: Json) -> T:
        return self.adapter.validate_json(to_json(data))

    def store(self, value: Any) -> Stored:
        """Checks a value and keeps it."""
        return self.keep(self.check(value))

    def keep(self, value: Any) -> Stored:
        """Stores a value that has been checked. Raises `Unstorable` unless `load` would give it back."""
        if type(value) is self.annotation and type(value) in (str, bool, type(None)):
            return Stored(json=value if not isinstance(value, str) or value.isascii() else from_json(encode(value)))
        try:
            data = self.adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)
            encoded = to_json(data)
            if b"NaN" in encoded or b"Infinity" in encoded:  # They are not JSON.
                data = from_json(encoded := to_json(data, inf_nan_mode="null"))
        except Exception as error:
            raise refusals.not_json(value, error) from None
        stored = Stored(json=data)
        if tag := self._tag(value):
            stored["type"] = tag
        try:
            loaded = self._validated(stored) if tag else self.adapter.validate_json(encoded)
        except Exception as error:
            return self._keep_whole(value, stored, error)
        try:
            found = changes.Comparison(value, loaded)
            if found.unset:
                stored["unset"] = found.unset
            if found.changes:
                stored["changes"] = found.changes
                _check_rebuilt(value, changes.apply(found.changes, loaded, self._slot, strict=True))
        except Unstorable:
            raise
        except Exception as error:
            raise refusals.not_rebuilt(error) from None
        return stored

    def load(self, stored: Stored, *, strict: bool = True) -> T:
        """The value that was kept. Raises whatever a validator does, or `ValueError` for a class that is not loaded.

        A client may have other classes than the workers. Unless `strict`, it gets what its own types make of the JSON.
        """
        if "whole" not in stored and "given" not in stored:
            loaded = self._validated(stored)
            if "changes" in stored:
                loaded = changes.apply(stored["changes"], loaded, self._slot, strict)
            if "unset" in stored:
                changes.mark_unset(stored["unset"], loaded)
            return loaded
        snapshot = stored.get("whole", stored.get("given"))
        try:
            loaded = self._validated(stored)
        except Exception as error:
            try:
                loaded = self.adapter.validate_python(snapshots.as_data(snapshot), strict=False, by_name=True)
            except Exception as by_name:
                raise (by_name if "whole" in stored else error) from None
        if "given" in stored:
            return cast(T, given.refined(snapshot, self._slot, loaded))
        return cast(T, changes.apply([{"at": [], "value": snapshot}], loaded, self._slot, strict))

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    @cached_property
    def _checker(self) -> Any:
        return validators.sparing_instances(self.adapter)

    @cached_property
    def _has_union(self) -> bool:
        inner = get_args(self.annotation) if get_origin(self.annotation) in (list, tuple, dict) else ()
        return len(self.members) > 1 or any(value_type(item)._has_union for item in inner if item is not ...)

    @cached_property
    def _members_by_name(self) -> dict[str, "ValueType[Any]"]:
        return {_name(member): value_type(member) for member in reversed(self.members)}

    def _keep_whole(self, value: Any, stored: Stored, refused: Exception) -> Stored:
        try:
            from_json(to_json(stored))
        except ValueError as error:
            raise refusals.not_parsed(error) from None
        try:
            stored["whole"] = snapshots.take(value)
            loaded = self.load(stored)
        except Exception as error:
            raise refusals.not_loaded(refused if isinstance(error, snapshots.Lost) else error) from None
        _check_rebuilt(value, loaded)
        return stored

    def _validated(self, stored: Stored) -> T:
        tag, data = stored.get("type"), stored["json"]
        if not tag:
            return self.from_json(data)
        if (member := self._members_by_name.get(tag[0])) is None:
            return self.from_json(data)
        whole: Any = member.from_json(data)
        if kinds := tag[1:] and _item_types(member.annotation, len(whole)):
            items = zip(kinds, data.values() if isinstance(data, dict) else data, tag[1:], strict=True)
            loaded = [kind._validated(Stored(json=item, type=item_tag)) for kind, item, item_tag in items]
            whole = dict(zip(whole, loaded, strict=True)) if isinstance(whole, dict) else type(whole)(loaded)
        return cast(T, whole)

    def _tag(self, value: Any) -> list[Any]:
        if not self._has_union:
            return []
        fitting = [member for member in self.members if (get_origin(member) or member) is type(value)]
        if len(fitting) != 1:
            return []
        kinds = _item_types(fitting[0], len(value)) if get_origin(fitting[0]) in (list, tuple, dict) else []
        items = value.values() if isinstance(value, dict) else value
        tags = [kind._tag(item) for kind, item in zip(kinds, items, strict=False)] if kinds else []
        if any(tags):
            return [_name(fitting[0]), *tags]
        return [_name(fitting[0])] if len(self.members) > 1 else []


def _check_rebuilt(value: Any, loaded: Any) -> None:
    """Any other difference that is left is a part that has become the type that its place declares."""
    left = changes.Comparison(value, loaded)
    for path in left.namesakes:
        raise refusals.refusal(path, "its class has the same name as another in its module. Rename one of them")
    for change in left.changes:
        if snapshots.is_opaque(change["value"]):
            name = change["value"]["class"].partition(":")[2]
            raise refusals.refusal(
                change["at"], f"the type {name} does not come back from JSON as it was. {refusals.OWN_TYPE}"
            )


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


def encode(data: Any) -> bytes:
    """Raises `Unstorable`, with the part at fault."""
    try:
        return to_json(data)
    except (ValueError, TypeError) as error:
        raise refusals.not_json(data, error) from None


def digest(*parts: Any, size: int = 12) -> str:
    """A short name for some JSON values, safe in a key whatever text they hold."""
    return hashlib.blake2b(encode(parts), digest_size=size).hexdigest()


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
            return encodable(item)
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
