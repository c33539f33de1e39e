"""Checks a value that comes from outside: an input, an answer or edited arguments."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from agentq.core import limits
from agentq.core.codec import Json
from agentq.errors import InvalidInput, describe


def checked(value: Any, schema: Mapping[str, Any] | None, field: str) -> Json:
    """The value as plain JSON, if it is within the limits and fits the schema."""
    limits.check_depth(value, field)
    try:
        encoded = to_json(value)
        limits.check_size(encoded, field)
        data = from_json(encoded, allow_inf_nan=False)
    except InvalidInput:
        raise
    except (PydanticSerializationError, ValueError) as error:
        raise InvalidInput(f"{field} cannot be sent as JSON: {describe(error)[:300]}", field) from None
    if data != value:  # The first look does not see into a model or a dataclass.
        limits.check_depth(data, field)
    if schema:
        _check_schema(data, schema, field)
    return data


def _check_schema(data: Json, schema: Mapping[str, Any], field: str) -> None:
    from jsonschema import Draft202012Validator  # Slow to import.
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry, or a `$ref` in an MCP server's schema would be fetched.
        error = best_match(Draft202012Validator(schema, registry=Registry()).iter_errors(data))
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
