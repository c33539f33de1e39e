"""Checks a value that comes from outside: an input, an answer or edited arguments."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import RootModel
from pydantic_core import from_json

from agentq.core import limits
from agentq.core.codec import Json, Stored, encode
from agentq.core.values import instances, snapshots
from agentq.errors import InvalidInput, Unstorable, describe

_MASK = "**********"


def sent(value: Any, schema: Mapping[str, Any] | None, field: str) -> Stored:
    """What `checked` gives, with a snapshot if the JSON may not say all, as for a model or a secret."""
    stored = Stored(json=checked(value, schema, field))
    if _differ(stored["json"], value):
        try:
            stored["given"] = snapshots.take(value)
        except ValueError as error:
            raise InvalidInput(f"{field} cannot be sent: {error}.", field) from None
    return stored


def checked(value: Any, schema: Mapping[str, Any] | None, field: str) -> Json:
    """The value as plain JSON, if it is within the limits and fits the schema."""
    limits.check_depth(value, field)
    try:
        encoded = encode(value)
        limits.check_size(encoded, field)
        data = from_json(encoded, allow_inf_nan=False)
    except Unstorable as error:
        path = f"{field}.{error.field}" if error.field else field
        raise InvalidInput(f"{field} cannot be sent as JSON: {describe(error)[:600]}", path) from None
    except InvalidInput:
        raise
    except ValueError as error:
        problem = (
            "it has NaN or infinity. Send None, or text."
            if b"NaN" in encoded or b"Infinity" in encoded
            else describe(error)
        )
        raise InvalidInput(f"{field} cannot be sent as JSON: {problem[:300]}", field) from None
    if _differ(data, value):
        limits.check_depth(data, field)  # The first look does not see into a model or a dataclass.
        _rename(value, data, set(_properties(schema)))
    if schema:
        _check_schema(data, schema, field)
    return data


def _differ(data: Json, value: Any) -> bool:
    return type(data) is not type(value) or data != value


def _properties(schema: Json) -> Iterator[str]:
    if isinstance(schema, Mapping):
        yield from found if isinstance(found := schema.get("properties"), Mapping) else ()
    for inner in schema.values() if isinstance(schema, Mapping) else schema if isinstance(schema, list) else ():
        yield from _properties(inner)


def _rename(value: Any, data: Json, wanted: set[str]) -> None:
    """A model is written under its serialization aliases. Moves each field to the key that the schema asks for."""
    inner: Any = ()
    if isinstance(value, RootModel):
        inner = [(value.root, data)]
    elif instances.is_instance(value) and isinstance(data, dict):
        kind, parts = type(value), instances.parts(value)
        keys = {name: pair for name in parts if (pair := instances.keys(kind, name))[0] in data}
        inner = [(parts[name], data[written]) for name, (written, _) in keys.items()]
        moves = [(written, read) for written, read in keys.values() if read in wanted and written not in wanted]
        data.update({read: data.pop(written) for written, read in moves})
        if wanted and getattr(kind, "model_config", {}).get("extra") == "forbid":
            for name, computed in kind.model_computed_fields.items():
                if (computed.alias or name) not in wanted:
                    data.pop(computed.alias or name, None)
    elif isinstance(value, Mapping) and isinstance(data, dict):
        inner = zip(value.values(), data.values(), strict=False)
    elif isinstance(value, snapshots.SEQUENCES) and isinstance(data, list):
        inner = zip(value, data, strict=False)
    for part, item in inner:
        if isinstance(item, dict | list):
            _rename(part, item, wanted)


def _check_schema(data: Json, schema: Mapping[str, Any], field: str) -> None:
    from jsonschema import Draft202012Validator  # Slow to import.
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry, or a `$ref` in an MCP server's schema would be fetched.
        errors = Draft202012Validator(schema, registry=Registry()).iter_errors(data)
        # A secret is masked here, so its length is for the worker to check.
        error = best_match(found for found in errors if found.instance != _MASK or not found.schema.get("writeOnly"))
    except (Unresolvable, re.error):  # Pydantic's patterns are Rust's. The worker has the last word anyway.
        return
    if error:
        path = [field, *map(str, error.absolute_path)]
        if error.validator == "required":
            path += [name for name in error.validator_value if name not in error.instance][:1]
        message = error.message if len(error.message) < 300 else f"...{error.message[-300:]}"
        if error.validator == "type" and (fields := error.schema.get("properties")):
            message += f", with the fields {', '.join(fields)[:300]}"
        elif error.validator == "anyOf" and all("type" in choice for choice in error.validator_value):
            message += f" ({' or '.join(str(choice['type']) for choice in error.validator_value)})"
        raise InvalidInput(f"{'.'.join(path)}: {message}.", ".".join(path))
