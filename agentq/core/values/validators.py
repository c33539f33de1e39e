"""Validation that leaves a model's instances alone, since pydantic would run their `after` validators once more."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

_FUNCTIONS = ("function-after", "function-wrap", "function-before")
_NOT_SCHEMAS = ("default", "metadata", "serialization")


def sparing_instances(adapter: TypeAdapter[Any]) -> Any:
    """An object with `validate_python`."""
    adapter.rebuild()
    found: list[type] = []

    def rewritten(node: Any) -> Any:
        if type(node) in (list, tuple):
            return type(node)(map(rewritten, node))
        if type(node) is not dict:
            return node
        if (kind := _validated_again(node)) is None:
            return {key: item if key in _NOT_SCHEMAS else rewritten(item) for key, item in node.items()}
        found.append(kind)
        inner: Any = {key: item for key, item in node.items() if key != "ref"}
        return core_schema.no_info_wrap_validator_function(
            lambda value, validate: value if isinstance(value, kind) else validate(value), inner, ref=node.get("ref")
        )

    schema = rewritten(adapter.core_schema)
    return SchemaValidator(schema) if found else adapter


def _validated_again(node: dict[str, Any]) -> type | None:
    """The class whose own validators this schema would run on an instance."""
    functions = []
    while node.get("type") in _FUNCTIONS:
        functions.append(node["function"]["function"])
        node = node["schema"]
    if node.get("type") not in ("model", "dataclass"):
        return None
    kind: type = node["cls"]
    decorators = getattr(kind, "__pydantic_decorators__", None)
    own = [decorator.func for decorator in decorators.model_validators.values()] if decorators else []
    if functions:
        return kind if all(function in own for function in functions) else None
    return kind if node.get("config", {}).get("revalidate_instances", "never") != "never" else None
