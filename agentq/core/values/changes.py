"""Finds where a value differs from what its JSON validates to, and puts those places right."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from typing import Any, NotRequired
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_json
from typing_extensions import TypedDict

from agentq.core.values import instances, snapshots
from agentq.core.values.slots import Slot
from agentq.core.values.snapshots import MISSING, Lost, Snapshot

Path = tuple[str | int, ...]
"""Each step is a dot and a field, an index, or a key. A key that is not text is given by its position."""

_SCALARS = frozenset({str, int, bool, float, type(None), bytes, date, timedelta, UUID})


class Change(TypedDict):
    """The value that belongs at a path, or the fields that were never set in the model there."""

    at: list[str | int]
    value: NotRequired[Snapshot]
    unset: NotRequired[list[str]]


@dataclass(frozen=True)
class _Search:
    found: list[Change]

    def compare(self, value: Any, loaded: Any, at: Path, around: tuple[int, ...]) -> None:
        kind = value.__class__
        if kind is not type(loaded):
            if isinstance(value, Iterator) or (kind is int and type(loaded) is float and value == loaded):
                return
            kind = snapshots.class_kept(value.__class__)
        if kind is not type(loaded):
            same = False
        elif kind in _SCALARS or isinstance(value, Enum):
            same = value == loaded or (value != value and loaded != loaded)
        elif kind is list or isinstance(value, tuple):
            if same := len(value) == len(loaded):
                self._compare_all(zip(range(len(value)), value, loaded, strict=True), at, around)
        elif kind is dict:
            if same := _same_keys(value, loaded):
                self._compare_all(zip(_steps(value), value.values(), loaded.values(), strict=True), at, around)
        elif instances.is_instance(value):
            if same := _extras(loaded) <= _extras(value):
                self._compare_parts(value, loaded, at, (*around, id(value)))
        else:
            same = _alike(value, loaded)
        if not same:
            self.found.append(Change(at=list(at), value=snapshots.take(value, around=around)))

    def _compare_all(self, triples: Any, at: Path, around: tuple[int, ...]) -> None:
        for step, value, loaded in triples:
            if type(value) not in _SCALARS or type(value) is not type(loaded) or value != loaded:
                self.compare(value, loaded, (*at, step), around)

    def _compare_parts(self, instance: Any, loaded: Any, at: Path, around: tuple[int, ...]) -> None:
        kind, parts, twins = instance.__class__, instances.parts(instance), instances.parts(loaded)
        for name, part in parts.items():
            twin = twins.get(name, MISSING)
            if type(part) in _SCALARS and type(part) is type(twin) and part == twin:
                continue
            if not instances.is_hidden(kind, name):
                self.compare(part, twin, (*at, f".{name}"), around)
            elif (taken := snapshots.take_hidden(part, around)) is not MISSING and not _is_of(taken, twin):
                self.found.append(Change(at=[*at, f".{name}"], value=taken))
        # Nothing asks which fields of a message were set, and messages are most of what runs carry.
        is_users = isinstance(instance, BaseModel) and not kind.__module__.startswith("agentq.")
        if is_users and instance.model_fields_set != loaded.model_fields_set:
            self.found.append(Change(at=list(at), unset=instances.unset(instance)))


def between(value: Any, loaded: Any) -> list[Change]:
    search = _Search([])
    search.compare(value, loaded, (), ())
    return search.found


def apply(changes: Sequence[Change], loaded: Any, slot: Slot, strict: bool, depth: int = 0) -> Any:
    """Unless `strict`, a place that this process cannot rebuild stays as it was loaded."""
    unset, inner = None, defaultdict[str | int, list[Change]](list)
    for change in changes:
        if len(change["at"]) > depth:
            inner[change["at"][depth]].append(change)
        elif "unset" in change:
            unset = change["unset"]
        else:
            try:
                return snapshots.rebuild(change["value"], slot, loaded)
            except Lost as lost:
                if strict:
                    lost.at = change["at"]
                    raise
                return loaded
    kind = type(loaded)

    def mended(step: str | int, key: Any, part: Any) -> Any:
        return apply(inner[step], part, slot.inside(kind, key), strict, depth + 1) if step in inner else part

    if isinstance(loaded, dict):
        twin = loaded.copy()
        for step, (key, item) in zip(_steps(loaded), loaded.items(), strict=True):
            # A deploy may turn a model into a dict. A client that asks for a dict in its place wants the JSON.
            twin[key] = mended(f".{step}" if strict and step not in inner else step, key, item)
        return twin
    if isinstance(loaded, list | tuple):
        return snapshots.sequence(kind, [mended(index, index, item) for index, item in enumerate(loaded)])
    if instances.is_instance(loaded):
        parts, names = instances.parts(loaded), {str(step).removeprefix("."): step for step in inner}
        changed = {
            name: mended(step, name, parts.get(name, MISSING))
            for name, step in names.items()
            if instances.has_part(kind, name)
        }
        return instances.updated(loaded, {name: part for name, part in changed.items() if part is not MISSING}, unset)
    return loaded


def dotted(path: Sequence[Any]) -> str:
    return ".".join(str(step).removeprefix(".") for step in path).encode(errors="backslashreplace").decode()[:300]


def _steps(mapping: dict[Any, Any]) -> list[str | int]:
    return [key if type(key) is str else position for position, key in enumerate(mapping)]


def _same_keys(value: dict[Any, Any], loaded: dict[Any, Any]) -> bool:
    if {*map(type, value), *map(type, loaded)} <= {str}:
        return list(value) == list(loaded)
    return to_json(snapshots.take(list(value))) == to_json(snapshots.take(list(loaded)))


def _alike(value: Any, loaded: Any) -> bool:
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
