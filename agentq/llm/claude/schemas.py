"""Rewrites JSON Schemas into the forms that the API takes."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from anthropic import transform_schema
from pydantic_core import from_json, to_json

from agentq.core.codec import Json, digest

Schema = dict[str, Any]

_STRICT_TOOLS, _UNIONS, _OPTIONALS = 20, 16, 24
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
# The keywords whose value is a schema or a list of them, and those that map names to schemas.
_NESTING = {
    *_COMBINATORS, "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "unevaluatedItems",
    "contains", "additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema",
}  # fmt: skip
_NAMING = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}


@dataclass(frozen=True)
class ToolSchema:
    schema: Schema
    aliases: dict[str, str]
    """The name that the model sees for each property whose own name the API refuses."""


@dataclass(frozen=True)
class Grammar:
    """A schema that the API can enforce, and what it takes of a request's allowance."""

    schema: Schema
    unions: int
    optionals: int


class Allowance:
    """What one request may have the API enforce, over its strict tools and its output schema together."""

    def __init__(self) -> None:
        self._left = (_STRICT_TOOLS, _UNIONS, _OPTIONALS)

    def enforce(self, schema: Schema, is_tool: bool) -> Schema | None:
        """The schema as the API can enforce it. None if that would change its meaning, or there is no room left."""
        if (grammar := _grammar(to_json(schema))) is None:
            return None
        tools, unions, optionals = self._left
        if min(left := (tools - is_tool, unions - grammar.unions, optionals - grammar.optionals)) < 0:
            return None
        self._left = left
        return grammar.schema


def for_tool(schema: Schema) -> ToolSchema:
    """An object at the top, with no combinator there, and property names that the API takes."""
    return _for_tool(to_json(schema))


def renamed(value: Json, names: Mapping[str, str]) -> Json:
    """Arguments with other keys. An alias ends in a digest, so no key of the model's own is taken for one."""
    if names and isinstance(value, dict):
        return {names.get(name, name): renamed(item, names) for name, item in value.items()}
    return [renamed(item, names) for item in value] if names and isinstance(value, list) else value


def plain_name(name: str) -> str:
    """Up to 64 letters, digits and underscores that are still easy to read, and that no other name gives."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[a-zA-Z0-9]+", letters))[:55] or "x"
    return f"{stem}_{digest(name, size=4)}"


@lru_cache(maxsize=1024)
def _for_tool(encoded: bytes) -> ToolSchema:
    schema = from_json(encoded)
    names = (name for node in _nodes(schema) for name in (*_properties(node), *_required(node)))
    aliases = {name: plain_name(name) for name in names if not _PROPERTY_NAME.fullmatch(name)}
    if aliases or schema.keys() & {*_COMBINATORS, "$ref"}:
        schema = _flattened(_rewritten(_with_stable_references(schema), lambda node: _with_aliases(node, aliases)))
    return ToolSchema(schema | {"type": "object", "properties": _properties(schema)}, aliases)


def _with_stable_references(root: Schema) -> Schema:
    """A reference such as `#/anyOf/0/properties/id` would break when its target moves, so it gets a definition."""
    moved: Schema = {}

    def repointed(node: Schema) -> Schema:
        reference = node.get("$ref")
        if not isinstance(reference, str) or not re.match(r"#/(?!(\$defs|definitions)/[^/]*$)", reference):
            return node
        if (name := plain_name(reference)) not in moved:
            moved[name] = {}  # It may refer to itself.
            moved[name] = _rewritten(_target(root, reference), repointed)
        return node | {"$ref": f"#/$defs/{name}"}

    schema = _rewritten(root, repointed)
    return schema | {"$defs": schema.get("$defs", {}) | moved} if moved else schema


def _with_aliases(node: Schema, aliases: Mapping[str, str]) -> Schema:
    def described(name: str, field: Json) -> Json:
        if name not in aliases or not isinstance(field, dict):
            return field
        return field | {"description": f"Stands for {name!r}. {field.get('description', '')}".strip()}

    changes: Schema = {}
    if properties := _properties(node):
        changes["properties"] = {aliases.get(name, name): described(name, field) for name, field in properties.items()}
    if required := _required(node):
        changes["required"] = [aliases.get(name, name) for name in required]
    return node | changes


def _flattened(root: Schema) -> Schema:
    """One object with the properties of all alternatives. Its description keeps the rule that joins them."""

    def merged(node: Json, inside: frozenset[str]) -> tuple[dict[str, list[Json]], list[str]]:
        if not isinstance(node, dict):
            return {}, []
        fields, required = {name: [field] for name, field in _properties(node).items()}, _required(node)
        groups = [[member] for member in node.get("allOf", [])] + [node.get("anyOf", []), node.get("oneOf", [])]
        if isinstance(reference := node.get("$ref"), str) and reference not in inside:
            groups.append([_target(root, reference)])
            inside |= {reference}
        for group in filter(None, groups):
            alternatives = [merged(member, inside) for member in group]
            for name, variants in (item for found, _ in alternatives for item in found.items()):
                known = fields.setdefault(name, [])
                known += [variant for variant in variants if variant not in known]
            required += [name for name in alternatives[0][1] if all(name in others for _, others in alternatives)]
        return fields, required

    if not (rule := {keyword: root[keyword] for keyword in (*_COMBINATORS, "$ref") if keyword in root}):
        return root
    fields, required = merged(root, frozenset())
    properties = {name: variants[0] if len(variants) == 1 else {"anyOf": variants} for name, variants in fields.items()}
    description = f"{root.get('description', '')}\n\nThe arguments must also fit: {to_json(rule).decode()}".strip()
    return {keyword: value for keyword, value in root.items() if keyword not in rule} | {
        "properties": properties | _properties(root),
        "required": list(dict.fromkeys(required)),
        "description": description,
    }


@lru_cache(maxsize=1024)
def _grammar(encoded: bytes) -> Grammar | None:
    schema = from_json(encoded)
    try:
        whole = transform_schema(_inlined(schema, schema, ()))
        # The API refuses definitions beside a union at the root, which is what `A | B` and `A | None` give.
        sent = whole if "anyOf" in whole else transform_schema(schema)
    except (ValueError, TypeError):
        return None
    nodes = _nodes(whole)
    return Grammar(
        sent,
        unions=sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes),
        optionals=sum(len(_properties(node).keys() - _required(node)) for node in nodes),
    )


def _inlined(schema: Schema, root: Schema, inside: tuple[str, ...]) -> Schema:
    """The schema with no references. Raises `ValueError` for what the API cannot enforce as it is meant."""

    def inline(node: Schema) -> Schema:
        # The SDK would turn a mapping into an object that can only be empty.
        is_open = node.get("additionalProperties") or "patternProperties" in node or "properties" not in node
        if (node.get("type") == "object" and is_open) or "prefixItems" in node:
            raise ValueError("a mapping or a tuple")
        if not isinstance(reference := node.get("$ref"), str):
            return {keyword: value for keyword, value in node.items() if keyword != "discriminator"}
        if reference in inside:
            raise ValueError("a recursive type")
        beside = {keyword: value for keyword, value in node.items() if keyword != "$ref"}
        return _inlined(_target(root, reference), root, (*inside, reference)) | beside

    return _rewritten({keyword: value for keyword, value in schema.items() if keyword != "$defs"}, inline)


def _rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Applies `change` to every schema in it, innermost first. Data, such as a default or an example, is not one."""

    def nested(value: Json) -> Json:
        if isinstance(value, list):
            return [nested(item) for item in value]
        return _rewritten(value, change) if isinstance(value, dict) else value

    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NESTING:
            node[keyword] = nested(value)
        elif keyword in _NAMING and isinstance(value, dict):
            node[keyword] = {name: nested(item) for name, item in value.items()}
    return change(node)


def _nodes(schema: Schema) -> list[Schema]:
    found: list[Schema] = []

    def note(node: Schema) -> Schema:
        found.append(node)
        return node

    _rewritten(schema, note)
    return found


def _target(root: Schema, reference: str) -> Schema:
    """What a reference within the schema points to. One that leads nowhere allows anything."""
    found: Json = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _properties(node: Schema) -> Schema:
    return found if isinstance(found := node.get("properties"), dict) else {}


def _required(node: Schema) -> list[str]:
    return list(map(str, found)) if isinstance(found := node.get("required"), list) else []
