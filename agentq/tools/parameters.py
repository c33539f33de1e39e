"""A function's parameters as a JSON schema, and a call's JSON as the function's arguments."""

import functools
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from inspect import CO_VARARGS, CO_VARKEYWORDS, Parameter, Signature
from typing import Annotated, Any, ClassVar, Final, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, PydanticUndefinedAnnotation, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json, to_jsonable_python
from typing_extensions import Doc

from agentq.core.annotations import Annotations, layers
from agentq.core.callables import names_context
from agentq.core.codec import members
from agentq.errors import ConfigError
from agentq.tools.context import ToolContext

Bound = Callable[[ToolContext], Any]

_NO_SCHEMA = (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError, ValueError)


@dataclass(frozen=True)
class Checked:
    """A call whose arguments are valid. Calling it runs the tool."""

    values: dict[str, Any]
    """What it will run with, defaults included, under the names that the model uses."""
    run: Bound

    def __call__(self, ctx: ToolContext) -> Any:
        return self.run(ctx)


class Parameters:
    """Raises `ConfigError` for a parameter that a model could not fill."""

    def __init__(
        self, tool: str, function: Callable[..., Any], signature: Signature, descriptions: Mapping[str, str]
    ) -> None:
        self._tool = tool
        self._annotations = Annotations(function)
        fixed = {name for layer in layers(function) if isinstance(layer, functools.partial) for name in layer.keywords}
        self._parameters = [item for item in signature.parameters.values() if item.name not in fixed]
        by_position = any(map(_needs_positions, layers(function)))
        self._last_placed = Parameter.POSITIONAL_OR_KEYWORD if by_position else Parameter.POSITIONAL_ONLY
        self._fields = {
            item.name: self._field(item, kind, descriptions.get(item.name))
            for item in self._parameters
            if (kind := self._type(item)) is not ToolContext
        }
        try:
            self._model, self.schema = self._described(self._fields)
        except _NO_SCHEMA as error:
            names = ", ".join(repr(name) for name, field in self._fields.items() if not self._has_schema({name: field}))
            cause = " ".join(re.split(r" Set `|\n\n", str(error))[0].split()).rstrip(".")
            raise ConfigError(
                f"The parameter {names} of the tool {tool!r} cannot be described as JSON: {cause}. "
                "If the model is not to choose it, bind it with functools.partial, or get it from ctx.dependency(...)."
            ) from None

    def bind(self, function: Callable[..., Any], given: dict[str, Any]) -> Checked:
        """Raises `ValueError` if the arguments are not valid."""
        validated = vars(self._model.model_validate_json(to_json(given)))
        values = {name: _settled(validated[_field_name(name)]) for name in self._fields}

        def run(ctx: ToolContext) -> Any:
            named = {item.name: values.get(item.name, ctx) for item in self._parameters}
            placed = [named.pop(item.name) for item in self._parameters if item.kind <= self._last_placed]
            return function(*placed, **named)

        fields = self._model.model_fields
        return Checked({input_name(name, fields[_field_name(name)]): value for name, value in values.items()}, run)

    def _type(self, parameter: Parameter) -> Any:
        name, tool = parameter.name, f"The tool {self._tool!r}"
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise ConfigError(
                f"{tool} cannot take {parameter}: a model passes each argument by name. List the parameters, or take "
                "one list or dict. If a decorator hides them, give its wrapper @functools.wraps."
            )
        if parameter.annotation is Parameter.empty:
            example = f"{name}: {'ToolContext' if name in ('ctx', 'context') else 'str'}"
            raise ConfigError(f"{tool} needs a type on {name!r}, as in `{example}`.")
        try:
            kind = self._annotations.evaluate(parameter.annotation)
        except NameError as error:
            if not names_context(parameter.annotation):
                raise ConfigError(f"{tool} has a type on {name!r} that cannot be found: {error}.") from None
            kind = parameter.annotation
        if not names_context(kind):
            return kind
        if "ToolContext" not in str(kind):
            raise ConfigError(f"{tool} cannot have a node's context. Write `{name}: ToolContext`.")
        return ToolContext

    def _field(self, parameter: Parameter, kind: Any, description: str | None) -> Any:
        default = parameter.default
        kind = (
            get_args(kind)[0] if get_origin(kind) in (Final, ClassVar) else kind
        )  # A model would take it for no field.
        notes = [Field(alias=parameter.name)]
        if description := description or _annotated_text(kind):
            notes.append(Field(description=description))
        if default is Parameter.empty:  # A `Field` in the annotation may have one.
            return Annotated[kind, *notes]
        if default is ... or isinstance(default, FieldInfo) or _is_json(default):
            return Annotated[kind, *notes], default
        # A sentinel's own class is no choice for the model, and the function must get the very object, not a copy.
        if type(default).__module__ != "builtins" or type(default) is object:
            kind = _without(kind, type(default))
        return Annotated[kind, *notes], Field(default_factory=lambda: default)

    def _described(self, fields: Mapping[str, Any]) -> tuple[type[BaseModel], dict[str, Any]]:
        named = {_field_name(name): field for name, field in fields.items()}
        model = create_model(self._tool, __config__=ConfigDict(extra="forbid"), **named)
        model.model_rebuild(_types_namespace=self._annotations.local_names)  # For local types inside local types.
        return model, model.model_json_schema(schema_generator=_Schema)

    def _has_schema(self, fields: Mapping[str, Any]) -> bool:
        try:
            return bool(self._described(fields))
        except _NO_SCHEMA:
            return False


class _Schema(GenerateJsonSchema):
    """Leaves out a default that JSON cannot hold, at any depth."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}

    def default_schema(self, schema: Any) -> dict[str, Any]:
        described = super().default_schema(schema)
        if not _is_json(described.get("default")):
            del described["default"]
        return described


def input_name(name: str, field: FieldInfo) -> str:
    """The key under which JSON gives a model's field."""
    choices = getattr(field.validation_alias, "choices", [field.validation_alias])
    return next((choice for choice in choices if isinstance(choice, str)), name)


def _needs_positions(layer: Any) -> bool:
    """Whether it is a decorator's wrapper that takes only `*args`, or that of `singledispatch`."""
    flags = layer.__code__.co_flags if hasattr(layer, "__wrapped__") and hasattr(layer, "__code__") else 0
    return bool(flags & CO_VARARGS) and (not flags & CO_VARKEYWORDS or hasattr(layer, "dispatch"))


def _field_name(parameter: str) -> str:
    """A parameter may be called `json`, `schema` or `_id`, which a model's field cannot."""
    taken = parameter.startswith(("_", "model_")) or parameter == "Config" or hasattr(BaseModel, parameter)
    return f"p {parameter}" if taken else parameter


def _annotated_text(kind: Any) -> str | None:
    """The description in `Annotated[str, "The city."]`, unless a `Field` there has one."""
    notes = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
    if any(isinstance(note, FieldInfo) and note.description for note in notes):
        return None
    texts = (note.documentation if isinstance(note, Doc) else note for note in notes)
    return next((text for text in texts if isinstance(text, str)), None)


def _without(kind: Any, member: type) -> Any:
    if get_origin(kind) is Annotated:
        inner, *notes = get_args(kind)
        return Annotated[_without(inner, member), *notes]
    return functools.reduce(operator.or_, [item for item in members(kind) if item is not member] or [kind])


def _is_json(value: Any) -> bool:
    try:
        return not isinstance(value, Iterator) and bool(json.dumps(to_jsonable_python(value), allow_nan=False))
    except ValueError:
        return False


def _settled(value: Any) -> Any:
    """pydantic validates an `Iterable` only as it is read, and once."""
    return list(value) if type(value).__name__ == "ValidatorIterator" else value
