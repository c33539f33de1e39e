"""Says which part of a value cannot be stored, and what to do about it."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from agentq.core.values import instances
from agentq.core.values.changes import dotted
from agentq.core.values.snapshots import SEQUENCES, Lost
from agentq.errors import Unstorable, describe

OWN_TYPE = "Use plain data or a pydantic model, or give the field a type with a serializer and a validator"


def not_json(value: Any, error: Exception) -> Unstorable:
    """For a value that could not be written as JSON."""
    # An object may have a serializer in the field that holds it. If so, the error is about another.
    for path, problem, sign in _culprits(value, (), set()):
        if sign.lower() in str(error).lower():
            return refusal(path, problem)
    return refusal((), describe(error))


def not_loaded(error: Exception) -> Unstorable:
    """For a value whose JSON its own type does not take."""
    fix = "Correct the value, or make the type's validators accept the values that they give"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        if first["type"] == "missing":
            fix = "Give it a default, which a field that is excluded from the JSON needs"
        elif first["input"] is None:
            fix = "It is None, so add `| None` to its type, or give it a value"
        return Unstorable(f"{describe(error).rstrip('.')}. {fix}.", dotted(first["loc"]))
    function = traceback.extract_tb(error.__traceback__)[-1].name
    return refusal((), f"reading it back raised {describe(error)} in {function}(). {fix}")


def not_parsed(error: ValueError) -> Unstorable:
    return refusal((), f"its JSON cannot be read back ({error}). Nest it less deeply, and write a huge number as text")


def not_rebuilt(error: Exception) -> Unstorable:
    """For a value that JSON changes, where the change cannot be put right."""
    if isinstance(error, Lost):
        return refusal(error.at, f"{error}. {OWN_TYPE}")
    return not_loaded(error)


def refusal(path: Sequence[Any], problem: str) -> Unstorable:
    field = dotted(path)
    return Unstorable(f"{field}: {problem}." if field else f"{problem}.", field)


def _culprits(value: Any, at: tuple[Any, ...], around: set[int]) -> Iterator[tuple[tuple[Any, ...], str, str]]:
    """Each part that has no JSON form of its own: its path, the problem, and words of pydantic's error for it."""
    inner: Any = None
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str | int) and _json_error({key: None}):
                yield at, f"the type {type(key).__name__} cannot be a key in JSON. Use text, or a list of pairs", ""
            yield from _culprits(key, at, around) if isinstance(key, str) else ()
        inner = value.items()
    elif isinstance(value, SEQUENCES):
        inner = enumerate(value)
    elif instances.is_instance(value):
        kind: type = type(value)
        inner = [(name, part) for name, part in instances.parts(value).items() if not instances.is_hidden(kind, name)]
    elif not (error := _json_error(value)):
        return
    elif isinstance(value, str):
        fix = "Clean it with text.encode(errors='replace').decode()"
        yield at, f"the text has a lone surrogate, which is not valid Unicode. {fix}", "surrogate"
    elif isinstance(value, bytes | bytearray):
        fix = "Encode them in base64, or set ser_json_bytes and val_json_bytes to 'base64' in the model's config"
        yield at, f"the bytes are not UTF-8. {fix}", "utf-8"
    else:
        yield at, f"the type {type(value).__name__} has no JSON form. {OWN_TYPE}", error.rpartition(": ")[2]
    if id(value) in around:
        yield at, "it contains itself. Refer to it by an id", "circular"
    elif inner and len(at) < 300:
        for step, part in inner:
            yield from _culprits(part, (*at, step), around | {id(value)})


def _json_error(value: Any) -> str:
    try:
        to_json(value)
    except (ValueError, TypeError) as error:
        return str(error)
    return ""
