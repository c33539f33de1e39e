"""The form for a question: fields that fit its answer's type, and the answer that their text makes."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from agentq.errors import InvalidInput
from agentq.server.routing import parse

Kind = Literal["choice", "text", "line", "password", "date", "time", "integer", "number", "json"]
Schema = Mapping[str, Any]

_MOST_FIELDS = 20
_FORMATS: dict[str, Kind] = {"date": "date", "time": "time", "password": "password"}
_EXAMPLES = {"date-time": "2030-01-31T09:00Z", "duration": "P1DT12H", "uri": "https://…", "email": "name@example.com"}


@dataclass(frozen=True)
class Field:
    key: str | None
    """Its place in the answer, or None if it is the whole answer."""
    label: str
    kind: Kind
    schema: Schema
    is_optional: bool
    """Left empty, it takes its default."""
    is_nullable: bool
    """Left empty, it is None."""
    takes_words: bool
    options: list[Any]

    @property
    def name(self) -> str:
        return "text" if self.key is None else f"text.{self.key}"

    @property
    def example(self) -> str:
        if (default := self.schema.get("default")) is not None:
            return self.text_of(default)
        return "JSON" if self.kind == "json" else _EXAMPLES.get(self.schema.get("format", ""), "")

    @property
    def keypad(self) -> str:
        """A phone's pad of digits has no minus sign."""
        is_signed = self.schema.get("minimum", self.schema.get("exclusiveMinimum", 0)) < 0
        return "text" if is_signed else {"integer": "numeric", "number": "decimal"}.get(self.kind, "text")

    def text_of(self, answer: Any) -> str:
        if answer is None or self.kind == "password":
            return ""
        is_plain = isinstance(answer, str) and self.takes_words and self.kind != "choice"
        return answer if is_plain else json.dumps(answer, ensure_ascii=False)

    def value_of(self, text: str) -> Any:
        if self.kind in ("text", "password"):
            return text.replace("\r\n", "\n")
        text = text.strip()
        if self.kind in ("line", "date", "time"):
            return text
        if self.kind in ("integer", "number"):
            return self._number(text)
        if self.takes_words and self.kind == "json":
            with suppress(InvalidInput):
                return parse(text.encode(), self.label)
            return text
        return parse(text.encode(), self.label)

    def _number(self, text: str) -> Any:
        is_whole = re.fullmatch(r"[+-]?[0-9]{1,300}", text)
        is_decimal = re.fullmatch(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text)
        if is_whole or (self.kind == "number" and is_decimal and math.isfinite(float(text))):
            return int(text) if is_whole else float(text)
        wanted = "a whole number in digits, such as 3" if self.kind == "integer" else "a number in digits, such as 2.5"
        raise InvalidInput(f"{self.label} must be {wanted}.", self.name)


def of(schema: Schema | None) -> list[Field]:
    """One for each property of a model, or else one for the whole answer."""
    definitions = (schema or {}).get("$defs", {})
    whole = _resolved(schema or {}, definitions)
    properties = whole.get("properties", {})
    if not 0 < len(properties) <= _MOST_FIELDS:
        return [_field(None, "Answer", whole, definitions, is_optional=False)]
    required = whole.get("required", ())
    return [
        _field(key, inner.get("title") or key.capitalize(), inner, definitions, is_optional=key not in required)
        for key, inner in properties.items()
    ]


def answer(fields: list[Field], texts: Mapping[str, str]) -> Any:
    values = {}
    for field in fields:
        text = texts.get(field.name, "")
        if text.strip() or (field.kind == "text" and not field.is_optional and not field.is_nullable):
            values[field.key] = field.value_of(text)
        elif not field.is_optional:
            if not field.is_nullable:
                raise InvalidInput(f"{field.label} is empty. Fill it in.", field.name)
            values[field.key] = None
    return values.get(None, values)


def _field(key: str | None, label: str, schema: Schema, definitions: Schema, is_optional: bool) -> Field:
    schema = _resolved(schema, definitions)
    members = [_resolved(member, definitions) for member in schema.get("anyOf", [schema])]
    given = [member for member in members if member.get("type") != "null"]
    types = {str(member.get("type")) for member in given}
    options = [_options(member) for member in given]
    if len(given) == 1:
        schema = {**given[0], **schema}
    kind: Kind = "json"
    if given and all(options):
        kind = "choice"
    elif types == {"string"}:
        kind = _FORMATS.get(schema.get("format", ""), "line" if "format" in schema else "text")
    elif types == {"integer"}:
        kind = "integer"
    elif types <= {"integer", "number"}:
        kind = "number"
    elif types == {"number", "string"}:  # A Decimal, which keeps every digit if it is sent as text.
        kind = "line"
    takes_words = bool(types & {"string", "None"})
    choices = [option for found in options for option in found] if kind == "choice" else []
    return Field(key, label, kind, schema, is_optional, len(given) < len(members), takes_words, choices)


def _options(schema: Schema) -> list[Any]:
    if schema.get("type") == "boolean":
        return [True, False]
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _resolved(schema: Schema, definitions: Schema) -> Schema:
    return {**definitions.get(schema.get("$ref", "").rpartition("/")[2], {}), **schema}
