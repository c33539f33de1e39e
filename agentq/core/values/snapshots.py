"""A value as JSON that names its classes, so that it can be rebuilt as it was.

None, booleans, whole and finite numbers and text stand for themselves. Anything else is an object with a `class`, and
with one of `items` (and `keys`), `parts`, `enum`, `secret`, `text`, `built_in` or `json`. With none, it is opaque.
"""

import base64
import inspect
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, Union, cast
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ImportString, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import to_json

from agentq.core.values import instances
from agentq.core.values.slots import ANY, Slot, name_of

Snapshot = Any

MISSING: Any = object()
SECRETS = (Secret, SecretStr, SecretBytes)
SEQUENCES = (list, tuple, set, frozenset, deque)
_MAPPINGS = (OrderedDict, Counter, defaultdict, dict)
_BASICS = (bool, int, float, str, bytes, bytearray, datetime, date, time, timedelta, Decimal, *SEQUENCES, *_MAPPINGS)
_SUBCLASSED = (str, int, float, bytes, tuple, frozenset, list, set, dict)
_FACTORIES = {kind.__name__: kind for kind in (int, float, str, list, set, dict, Counter)}
# Each level takes two of the 200 that the JSON parser allows.
_DEPTH = 80


class Lost(ValueError):
    """A part of a value cannot be taken, or cannot be rebuilt in this process."""

    at: Sequence[str | int] = ()


@lru_cache(maxsize=1024)
def class_kept(kind: Any) -> Any:
    """The built-in type that holds the data of a subclass such as `numpy.float64`. Any other class is itself."""
    if issubclass(kind, Enum) or hasattr(kind, "__get_pydantic_core_schema__") or instances.fields(kind) is not None:
        return kind
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return kind
    return next((basic for basic in _BASICS if issubclass(kind, basic)), dict if issubclass(kind, Mapping) else kind)


def adds_only_methods(value: Any) -> bool:
    """Whether it is of a subclass of a built-in type, and can be rebuilt from that type's data alone."""
    own = value.__class__
    kind = class_kept(own)
    if kind is own or kind not in _SUBCLASSED or getattr(value, "__dict__", None) or getattr(own, "__slots__", None):
        return False
    try:
        kind.__new__(own)
    except TypeError:  # It is written in C.
        return False
    return isinstance(value, kind)


def take(value: Any, whole: bool = False, around: tuple[int, ...] = ()) -> Snapshot:
    """With `whole`, an opaque part raises `Lost`."""
    taken = _take(value, whole, around)
    return {"class": name_of(type(value)), "built_in": taken} if adds_only_methods(value) else taken


def _take(value: Any, whole: bool, around: tuple[int, ...]) -> Snapshot:
    kind: Any = class_kept(value.__class__)
    if value is None or kind is bool:
        return value
    if kind is str:
        return str.__str__(value).encode().decode()
    if kind is int or (kind is float and math.isfinite(value)):
        return kind(value)
    if id(value) in around or len(around) > _DEPTH:
        raise Lost(f"it contains itself, or is nested more than {_DEPTH} levels deep")
    around = (*around, id(value))
    taken: dict[str, Any] = {"class": name_of(kind)}
    if issubclass(kind, Enum):
        taken["enum"] = take(value.value, whole, around)
    elif issubclass(kind, SECRETS):
        taken["secret"] = take(value.get_secret_value(), whole, around)
    elif instances.is_instance(value):
        taken["parts"], taken["unset"] = {}, instances.unset(value)
        if (generic := getattr(kind, "__pydantic_generic_metadata__", None)) and generic["origin"]:
            named = (generic["origin"], *generic["args"])
            taken["generic"] = [name_of(part if isinstance(part, type) else cast(type, Any)) for part in named]
        for name, part in instances.parts(value).items():
            if not instances.is_hidden(kind, name):
                taken["parts"][name] = take(part, whole, around)
            elif (hidden := take_hidden(part, around)) is not MISSING:
                taken["parts"][name] = hidden
    elif kind in _MAPPINGS:
        taken["keys"] = [take(key, whole, around) for key in value]
        taken["items"] = [take(item, whole, around) for item in value.values()]
        if kind is defaultdict:
            taken["factory"] = next((name for name, made in _FACTORIES.items() if made is value.default_factory), None)
    elif kind in SEQUENCES or (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        taken["items"] = [take(item, whole, around) for item in value]
        if kind in (set, frozenset):
            taken["items"].sort(key=to_json)
        if kind is deque:
            taken["maxlen"] = value.maxlen
    elif kind in (datetime, time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
        taken |= {"text": kind.isoformat(value), "zone": zone, "fold": value.fold}
    elif kind in (bytes, bytearray):
        taken["text"] = base64.b64encode(value).decode()
    elif kind in (float, Decimal):
        taken["text"] = str(kind(value))
    else:
        with suppress(Exception):
            data = _adapter(kind).dump_python(value, mode="json", warnings="error")
            if _adapter(kind).validate_json(to_json(data)) == value:
                taken["json"] = data
        if whole and is_opaque(taken):
            raise Lost(f"the type {kind.__name__} cannot be rebuilt from JSON")
    return taken


def take_hidden(part: Any, around: tuple[int, ...]) -> Snapshot:
    """A private or excluded part is often a connection or a lock, which belongs to its process and is left behind."""
    try:
        return take(part, True, around)
    except ValueError:
        return MISSING


def is_opaque(snapshot: Snapshot) -> bool:
    return isinstance(snapshot, dict) and len(snapshot) == 1


def as_data(snapshot: Snapshot) -> Any:
    """The value with a dict for each model and dataclass, for its type to validate by field names."""
    if not isinstance(snapshot, dict) or not snapshot.keys() & {"parts", "items"}:
        return rebuild(snapshot, ANY)
    if "keys" in snapshot:
        keys = (rebuild(key, ANY) for key in snapshot["keys"])
        return dict(zip(keys, map(as_data, snapshot["items"]), strict=True))
    if "items" in snapshot:
        items = list(map(as_data, snapshot["items"]))
        return tuple(items) if snapshot["class"] == name_of(tuple) else items
    kind: Any = ANY.find(snapshot["class"])
    if kind and any(map(inspect.isabstract, kind.__mro__)):  # The declared class may be one that has no instances.
        return rebuild(snapshot, ANY)
    data = {
        name: as_data(part)
        for name, part in snapshot["parts"].items()
        if not (kind and instances.is_hidden(kind, name))
    }
    return data["root"] if kind and issubclass(kind, RootModel) else data


def rebuild(snapshot: Snapshot, slot: Slot, validated: Any = MISSING) -> Any:
    """The value that was taken. `validated` is what this code's types made of the JSON in the same place.

    That supplies the opaque parts and the fields that a deploy added. It also stands where the value is not of the
    declared type, as when a dict was assigned to a field that takes a model.
    """
    value = _rebuilt(snapshot, slot, validated) if isinstance(snapshot, dict) else snapshot
    # A type such as `EmailStr` is not the class of its values.
    if slot.admits(value) or (type(value) is type(validated) and not slot.names_choices()):
        return value
    if validated is not MISSING:
        return validated
    declared: Any = Union[slot.annotations]  # noqa: UP007
    return TypeAdapter(declared).validate_python(value)


def _rebuilt(snapshot: dict[str, Any], slot: Slot, validated: Any) -> Any:
    if is_opaque(snapshot):
        if validated is MISSING or (slot.is_open and name_of(type(validated)) != snapshot["class"]):
            raise Lost(f"the type {snapshot['class'].partition(':')[2]} cannot be rebuilt from JSON")
        return validated
    if "built_in" in snapshot:
        return _as_subclass(slot.find(snapshot["class"]), rebuild(snapshot["built_in"], slot, validated))
    kind: Any = slot.find(snapshot["class"]) or _parametrized(snapshot) or _successor(snapshot, slot, validated)
    if "parts" in snapshot and instances.fields(kind) is not None:
        return _instance(kind, snapshot, validated)
    if "enum" in snapshot and issubclass(kind, Enum):
        return kind(rebuild(snapshot["enum"], ANY))
    if "secret" in snapshot and issubclass(kind, SECRETS):
        return kind(rebuild(snapshot["secret"], ANY))
    if "keys" in snapshot and kind in _MAPPINGS:
        keys = [rebuild(key, slot.of_keys(kind)) for key in snapshot["keys"]]
        found = validated if isinstance(validated, dict) else {}
        pairs = zip(keys, snapshot["items"], strict=True)
        entries = {key: rebuild(item, slot.inside(kind, key), found.get(key, MISSING)) for key, item in pairs}
        if kind is defaultdict:
            return defaultdict(_FACTORIES.get(snapshot["factory"], getattr(found, "default_factory", None)), entries)
        return kind(entries)
    if "items" in snapshot and (kind in SEQUENCES or issubclass(kind, tuple)):
        count = len(snapshot["items"])
        in_step = isinstance(validated, list | tuple | deque) and len(validated) == count
        triples = zip(range(count), snapshot["items"], validated if in_step else [MISSING] * count, strict=True)
        items = [rebuild(item, slot.inside(kind, index), twin) for index, item, twin in triples]
        return deque(items, snapshot["maxlen"]) if kind is deque else sequence(kind, items)
    if "text" in snapshot and kind in (datetime, time):
        moment = kind.fromisoformat(snapshot["text"]).replace(fold=snapshot["fold"])
        return moment.replace(tzinfo=ZoneInfo(snapshot["zone"])) if snapshot["zone"] else moment
    if "text" in snapshot and kind in (bytes, bytearray, float, Decimal):
        return kind(snapshot["text"] if kind in (float, Decimal) else base64.b64decode(snapshot["text"]))
    if "json" in snapshot and instances.fields(kind) is None and not issubclass(kind, cast(type, ImportString)):
        return _adapter(kind).validate_json(to_json(snapshot["json"]))
    raise Lost(f"{snapshot['class']} is no longer the kind of class that it was")


def sequence(kind: Any, items: list[Any]) -> Any:
    return kind(*items) if hasattr(kind, "_fields") else kind(items)


def _as_subclass(subclass: type | None, data: Any) -> Any:
    """Where the subclass is not loaded, the data stands for it: the two are equal."""
    kind = data.__class__
    if subclass is None or not issubclass(subclass, kind):
        return data
    value = kind.__new__(subclass, data)
    if kind in (list, set, dict):
        kind.__init__(value, data)
    return value


def _parametrized(snapshot: dict[str, Any]) -> Any:
    """A class such as `Page[Order]` exists only in a process that has written it out. Its parts are loaded in all."""
    origin, *arguments = map(ANY.find, snapshot["generic"]) if "generic" in snapshot else [None]
    if origin is None or not issubclass(origin, BaseModel):
        return None
    return origin.__class_getitem__(cast(Any, tuple(argument or Any for argument in arguments)))


def _successor(snapshot: dict[str, Any], slot: Slot, validated: Any) -> type:
    """The class that a deploy put in the place of one that it moved or renamed."""
    kind: type = type(validated)
    if "parts" in snapshot:
        moved = snapshot["class"].endswith(f":{kind.__qualname__}")
        fits = instances.is_instance(validated) and (
            moved or all(instances.has_part(kind, name) for name in snapshot["parts"])
        )
    else:
        fits = "enum" in snapshot and isinstance(validated, Enum)
    if fits:
        return kind
    # A class of the standard library is found wherever it was put.
    if not slot.is_open and (found := ANY.find(snapshot["class"])):
        return found
    raise Lost(
        f"the class {snapshot['class'].replace(':', '.')} is not loaded in this process. "
        "Define or import it at the top of a module that the app imports"
    )


def _instance(kind: type, snapshot: dict[str, Any], validated: Any) -> Any:
    stored = {name: part for name, part in snapshot["parts"].items() if instances.has_part(kind, name)}

    def rebuilt(twins: Mapping[str, Any]) -> dict[str, Any]:
        return {name: rebuild(part, ANY.inside(kind, name), twins.get(name, MISSING)) for name, part in stored.items()}

    if type(validated) is not kind:
        related = instances.is_instance(validated) and issubclass(kind, type(validated))
        first = rebuilt(instances.parts(validated) if related else {})
        # Its `__post_init__` may change what it is given, so the parts are rebuilt once more below.
        declared = instances.fields(kind) or {}
        validated = instances.construct(kind, {name: part for name, part in first.items() if name in declared})
    parts = rebuilt(instances.parts(validated))
    return instances.updated(instances.without_extras(validated), parts, snapshot["unset"])


@lru_cache(maxsize=256)
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
