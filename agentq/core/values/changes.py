"""Finds where a value differs from what its JSON validates to, and puts those places right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel
from pydantic_core import to_json
from typing_extensions import TypedDict

from agentq.core.values import instances, snapshots
from agentq.core.values.slots import Slot
from agentq.core.values.snapshots import MISSING, Lost, Snapshot

Path = list[str | int]
"""Each step is a dot and a field, an index, or a key. A key that is not text is given by its position."""

Unset = dict[str, list[Path]]
"""For some fields, with spaces between them, the models in which they were never set."""

_SCALARS = frozenset({str, int, bool, float, type(None), bytes, date, timedelta, UUID})
_TEXT = frozenset({str})


class Change(TypedDict):
    at: Path
    value: Snapshot


class _PlainModel(NamedTuple):
    """A model with no private, excluded or extra parts."""

    fields: list[str]
    steps: list[str]
    is_ours: bool
    """Nothing asks which fields of a message were set, and messages are most of what runs carry."""


class Comparison:
    """Every stored value goes through this, so the ordinary cases come first and cost little."""

    def __init__(self, value: Any, loaded: Any) -> None:
        self.changes: list[Change] = []
        self.unset: Unset = {}
        self.namesakes: list[Path] = []
        """Where the two have different classes of one name."""
        self._path: Path = []
        self._around: list[int] = []
        self._compare(value, loaded)

    def _compare(self, value: Any, loaded: Any) -> None:
        kind = value.__class__
        if kind is not type(loaded):
            if isinstance(value, Iterator) or (kind is int and type(loaded) is float and value == loaded):
                return None
            if repr(kind) == repr(type(loaded)):
                self.namesakes.append(self._path.copy())
            if (kind := snapshots.class_kept(kind)) is not type(loaded) or snapshots.adds_only_methods(value):
                return self._replace(value)
        if kind is dict:
            if _TEXT.issuperset(map(type, value)) and _TEXT.issuperset(map(type, loaded)):
                if list(value) == list(loaded):
                    return self._compare_each(value, value.values(), loaded.values())
            elif _alike(list(value), list(loaded)):
                return self._compare_each(_steps(value), value.values(), loaded.values())
        elif kind is list or isinstance(value, tuple):
            if len(value) == len(loaded):
                return self._compare_each(range(len(value)), value, loaded)
        elif (plain := _plain_model(loaded.__class__)) and list(value.__dict__) == list(
            loaded.__dict__
        ) == plain.fields:
            self._around.append(id(value))
            self._compare_each(plain.steps, value.__dict__.values(), loaded.__dict__.values())
            self._around.pop()
            return None if plain.is_ours else self._compare_unset(value, loaded)
        elif kind in _SCALARS or isinstance(value, Enum):
            if value == loaded or (value != value and loaded != loaded):
                return None
        elif instances.is_instance(value):
            if _extras(loaded) <= _extras(value):
                return self._compare_parts(value, loaded)
        elif _alike(value, loaded):
            return None
        return self._replace(value)

    def _compare_each(self, steps: Iterable[str | int], values: Iterable[Any], twins: Iterable[Any]) -> None:
        for step, value, twin in zip(steps, values, twins):  # noqa: B905  The lengths are equal, and this is faster.
            if value is twin or ((kind := type(value)) in _SCALARS and kind is type(twin) and value == twin):
                continue
            self._path.append(step)
            self._compare(value, twin)
            self._path.pop()

    def _compare_parts(self, instance: Any, loaded: Any) -> None:
        twins = instances.parts(loaded)
        self._around.append(id(instance))
        for name, part in instances.parts(instance).items():
            twin = twins.get(name, MISSING)
            if not instances.is_hidden(instance.__class__, name):
                self._compare_each([f".{name}"], [part], [twin])
            elif (taken := snapshots.take_hidden(part, tuple(self._around))) is not MISSING and not _is_of(taken, twin):
                self.changes.append(Change(at=[*self._path, f".{name}"], value=taken))
        self._around.pop()
        if isinstance(instance, BaseModel):
            self._compare_unset(instance, loaded)

    def _compare_unset(self, model: BaseModel, loaded: BaseModel) -> None:
        if model.__pydantic_fields_set__ != loaded.__pydantic_fields_set__:
            self.unset.setdefault(" ".join(instances.unset(model)), []).append(self._path.copy())

    def _replace(self, value: Any) -> None:
        try:
            self.changes.append(Change(at=self._path.copy(), value=snapshots.take(value, around=tuple(self._around))))
        except Lost as lost:
            lost.at = self._path
            raise


def apply(changes: Sequence[Change], loaded: Any, slot: Slot, strict: bool, depth: int = 0) -> Any:
    """Unless `strict`, a place that this process cannot rebuild stays as it was loaded."""
    inner = defaultdict[str | int, list[Change]](list)
    for change in changes:
        if len(change["at"]) > depth:
            inner[change["at"][depth]].append(change)
            continue
        try:
            return snapshots.rebuild(change["value"], slot, loaded)
        except Lost as lost:
            if not strict:
                return loaded
            lost.at = change["at"]
            raise
    kind = type(loaded)

    def mended(step: str | int, key: Any, part: Any) -> Any:
        return apply(inner[step], part, slot.inside(kind, key), strict, depth + 1) if step in inner else part

    if isinstance(loaded, dict):
        twin = loaded.copy()
        for step, (key, item) in zip(_steps(loaded), loaded.items(), strict=True):
            # A deploy may turn a model into a dict. A client that asks for a dict in its place wants the JSON.
            twin[key] = mended(
                f".{step}" if strict and step not in inner and f".{step}" not in loaded else step, key, item
            )
        return twin
    if isinstance(loaded, list | tuple):
        return snapshots.sequence(kind, [mended(index, index, item) for index, item in enumerate(loaded)])
    if not instances.is_instance(loaded):
        return loaded
    parts, names = instances.parts(loaded), ((step, str(step).removeprefix(".")) for step in inner)
    changed = {
        name: mended(step, name, parts.get(name, MISSING)) for step, name in names if instances.has_part(kind, name)
    }
    return instances.updated(loaded, {name: part for name, part in changed.items() if part is not MISSING})


def mark_unset(unset: Mapping[str, list[Path]], loaded: Any) -> None:
    """JSON gives every field, so `model_dump(exclude_unset=True)` would otherwise change its mind on the way."""
    listed: dict[int, list[Any]] = {}
    for fields, paths in unset.items():
        names = fields.split()
        for path in paths:
            model = loaded
            try:
                for step in path:
                    if isinstance(model, dict):
                        if isinstance(step, int) and id(model) not in listed:
                            listed[id(model)] = list(model.values())
                        model = model[step] if isinstance(step, str) else listed[id(model)][step]
                    else:
                        model = getattr(model, step[1:]) if isinstance(step, str) else model[step]
                model.__pydantic_fields_set__.update(model.__pydantic_fields__)
                model.__pydantic_fields_set__.difference_update(names)
            except (AttributeError, LookupError, TypeError):  # The type has changed.
                continue


def dotted(path: Sequence[Any]) -> str:
    return ".".join(str(step).removeprefix(".") for step in path).encode(errors="backslashreplace").decode()[:300]


@lru_cache(maxsize=1024)
def _plain_model(kind: Any) -> _PlainModel | None:
    if not issubclass(kind, BaseModel) or kind.__private_attributes__ or kind.model_config.get("extra") == "allow":
        return None
    names = list(kind.model_fields)
    if any(instances.is_hidden(kind, name) for name in names):
        return None
    return _PlainModel(names, [f".{name}" for name in names], kind.__module__.startswith("agentq."))


def _steps(mapping: Mapping[Any, Any]) -> Path:
    return [key if type(key) is str else position for position, key in enumerate(mapping)]


def _alike(value: Any, loaded: Any) -> bool:
    if type(value) is datetime and not isinstance(value.tzinfo, ZoneInfo) and not isinstance(loaded.tzinfo, ZoneInfo):
        return value == loaded and (value.utcoffset(), value.fold) == (loaded.utcoffset(), loaded.fold)
    if type(value) is Decimal:
        return str(value) == str(loaded)
    taken = snapshots.take(value)
    if not snapshots.is_opaque(taken):
        return to_json(taken) == to_json(snapshots.take(loaded))
    with suppress(Exception):
        return bool(value == loaded) or value.__class__.__eq__ is object.__eq__
    return True  # An array has no plain equality. Its type's own serializer and validator are trusted.


def _is_of(taken: Snapshot, hidden: Any) -> bool:
    twin = MISSING if hidden is MISSING else snapshots.take_hidden(hidden, ())
    return twin is not MISSING and to_json(taken) == to_json(twin)


def _extras(instance: Any) -> set[str]:
    return set(getattr(instance, "__pydantic_extra__", None) or ())
