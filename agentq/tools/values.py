"""The validated values of a call in the shape of its JSON, for an approval test and for the person who approves."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_json, to_jsonable_python

from agentq.core.codec import Json, readable
from agentq.tools.parameters import input_name

Arguments = dict[str, Any]


def for_test(values: Arguments, given: Arguments) -> Arguments:
    """As JSON, except that every number can be compared with another, and secrets are not masked."""
    return {name: given.get(name, value) for name, value in values.items()} | _converted(values, exact=True)


def for_person(values: Arguments, given: Arguments) -> Arguments:
    """A value with no JSON form is shown as the model wrote it. A default with none (a sentinel) is not shown."""
    shown = {name: given[name] for name in values if name in given} | _converted(values, exact=False)
    return {name: readable(shown[name]) for name in values if name in shown}


def pinned(given: Json, fresh: Json, seen: Json) -> Json:
    """`given`, with what a person has `seen` wherever a `fresh` validation differs from that, as a new UUID does."""
    if fresh == seen:
        return given
    if all(isinstance(item, dict) for item in (given, fresh, seen)):
        moved = [key for key in fresh if key in seen and fresh[key] != seen[key]]
        return given | {key: pinned(given.get(key), fresh[key], seen[key]) for key in moved}
    if _lists_alike(given, fresh, seen):
        return list(map(pinned, given, fresh, seen))
    return seen


def agree(first: Json, second: Json, seen: Json) -> bool:
    """Whether two validations give what was `seen`, leaving aside what a validator makes anew each time."""
    if all(isinstance(item, dict) for item in (first, second, seen)) and first.keys() == second.keys():
        return first.keys() == seen.keys() and all(agree(first[key], second[key], seen[key]) for key in seen)
    if _lists_alike(first, second, seen):
        return all(map(agree, first, second, seen))
    return bool(first == seen or first != second)


def adds_only(fresh: Json, seen: Json) -> bool:
    """Whether `fresh` is `seen` with more keys at most."""
    if isinstance(fresh, dict) and isinstance(seen, dict):
        return all(key in fresh and adds_only(fresh[key], seen[key]) for key in seen)
    return all(map(adds_only, fresh, seen)) if _lists_alike(fresh, seen) else bool(fresh == seen)


def rebased(edit: Json, seen: Json, given: Json) -> Json:
    """An edit of validated values, as arguments to validate. What was sent back unchanged returns to its `given` form.

    Otherwise a masked secret would become its mask, and a validator would be applied to its own result.
    """
    if _same(edit, seen):
        return given
    if all(isinstance(item, dict) for item in (edit, seen, given)):
        # If the model used another name for a field, its value cannot be told from a default.
        defaults = seen.keys() - given.keys() if given.keys() <= seen.keys() else set()
        return {
            key: rebased(value, seen[key], given[key]) if key in seen and key in given else value
            for key, value in edit.items()
            if key not in defaults or not _same(value, seen[key])
        }
    if isinstance(edit, list) and _lists_alike(seen, given):
        if len(edit) == len(seen) and sorted(map(to_json, seen)) != sorted(map(to_json, edit)):
            return list(map(rebased, edit, seen, given))
        return [given[seen.index(item)] if item in seen else item for item in edit]
    return edit


def _same(one: Json, other: Json) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _lists_alike(*items: Json) -> bool:
    return all(isinstance(item, list) and len(item) == len(items[0]) for item in items)


def _converted(values: Arguments, exact: bool) -> Arguments:
    converted = {}
    for name, value in values.items():
        try:
            converted[name] = _plain(value, exact)
        except (ValueError, RecursionError):
            continue
    return converted


def _plain(value: Any, exact: bool) -> Any:
    """Reads a model field by field, since its serializers may hide or change what the tool will get."""
    if isinstance(value, RootModel):
        value = value.root
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        value = {input_name(name, fields[name]) if name in fields else name: item for name, item in value}
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, Mapping):
        return {str(_plain(key, exact)): _plain(item, exact) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | Set):
        items = [_plain(item, exact) for item in value]
        return sorted(items, key=repr) if isinstance(value, Set) else items  # A set's order differs between processes.
    if exact and isinstance(value, Secret | SecretStr | SecretBytes):
        return _plain(value.get_secret_value(), exact)
    if (exact and isinstance(value, Decimal)) or (isinstance(value, float) and not math.isfinite(value)):
        return value
    if isinstance(value, Iterator):
        raise ValueError("reading it would use it up")
    return to_jsonable_python(value)
