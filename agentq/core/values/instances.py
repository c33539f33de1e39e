"""Reads and sets the parts of pydantic models and dataclasses, past their validators and whether frozen or not."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast, get_type_hints

from pydantic import BaseModel


@lru_cache(maxsize=1024)
def fields(kind: Any) -> Mapping[str, Any] | None:
    """The annotation of each field, or None if the class is neither a model nor a dataclass."""
    if issubclass(kind, BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    if not dataclasses.is_dataclass(kind):
        return None
    declared = hints(cast(Any, kind))
    return {field.name: declared.get(field.name, field.type) for field in dataclasses.fields(kind)}


@lru_cache(maxsize=1024)
def hints(kind: Any) -> Mapping[str, Any]:
    try:
        return get_type_hints(kind)
    except (NameError, TypeError):
        return {}


def is_instance(value: Any) -> bool:
    return fields(value.__class__) is not None


def parts(instance: Any) -> dict[str, Any]:
    """Its fields, then its extra fields and private attributes."""
    names = fields(instance.__class__) or {}
    if isinstance(instance, BaseModel):
        own = instance.__dict__
        if own.keys() != names.keys():  # A cached property is kept there too.
            own = {name: own[name] for name in names if name in own}
        extra, private = instance.__pydantic_extra__, instance.__pydantic_private__
        return {**own, **(extra or {}), **(private or {})} if extra or private else own
    own = {name: getattr(instance, name) for name in names if hasattr(instance, name)}
    return own | {name: part for name, part in getattr(instance, "__dict__", {}).items() if not name.startswith("__")}


@lru_cache(maxsize=4096)
def is_hidden(kind: Any, name: str) -> bool:
    """Whether the class itself leaves this part out of its JSON, as it does a private attribute."""
    if field := getattr(kind, "__pydantic_fields__", {}).get(name):
        return bool(field.exclude)
    return name in kind.__private_attributes__ if issubclass(kind, BaseModel) else name not in (fields(kind) or {})


def has_part(kind: Any, name: str) -> bool:
    """False for a field that a deploy has removed."""
    if not issubclass(kind, BaseModel):
        return name in (fields(kind) or {}) or kind.__dictoffset__ != 0
    return name in kind.model_fields or name in kind.__private_attributes__ or kind.model_config.get("extra") == "allow"


def unset(instance: Any) -> list[str]:
    """The fields that `model_dump(exclude_unset=True)` leaves out."""
    if not isinstance(instance, BaseModel):
        return []
    return [name for name in instance.__pydantic_fields__ if name not in instance.__pydantic_fields_set__]


def updated(instance: Any, changed: Mapping[str, Any], unset: Iterable[str] | None = None) -> Any:
    """A copy, since the instance may be a default that others share. Each name must pass `has_part`."""
    twin = copy.copy(instance)
    if not isinstance(twin, BaseModel):
        for name, part in changed.items():
            object.__setattr__(twin, name, part)
        return twin
    declared = type(twin).model_fields
    for name, part in changed.items():
        hidden = twin.__pydantic_private__ if name in twin.__private_attributes__ else twin.__pydantic_extra__
        (twin.__dict__ if name in declared or hidden is None else hidden)[name] = part
    if unset is not None:
        given = (declared.keys() | (twin.__pydantic_extra__ or {}).keys()) - set(unset)
        object.__setattr__(twin, "__pydantic_fields_set__", given)
    return twin


def without_extras(instance: Any) -> Any:
    if getattr(instance, "__pydantic_extra__", None):
        instance = copy.copy(instance)
        instance.__pydantic_extra__.clear()
    return instance


def construct(kind: Any, given: Mapping[str, Any]) -> Any:
    """An instance with these fields, and defaults for the rest. Raises `ValueError` if a field has neither."""
    instance: Any = None
    if issubclass(kind, BaseModel):
        instance = kind.model_construct(**given)
    else:
        with suppress(Exception):  # It may take other arguments than its fields.
            taken = {field.name for field in dataclasses.fields(kind) if field.init}
            instance = kind(**{name: part for name, part in given.items() if name in taken})
        if instance is None:
            instance = updated(object.__new__(kind), given)
    for name in (fields(kind) or {}).keys() - parts(instance).keys() - given.keys():
        raise ValueError(f"{kind.__name__}.{name} is required")
    return instance


def keys(kind: Any, name: str) -> tuple[str, str]:
    """The JSON key that a field is written under, and the one that the class's schema asks for."""
    field = getattr(kind, "__pydantic_fields__", {}).get(name)
    if field is None:
        return name, name
    aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
    paths = (getattr(alias, "path", [alias]) for alias in aliases)
    return field.serialization_alias or name, next((path[0] for path in paths if len(path) == 1 and path[0]), name)
