"""Rewrites a tool's JSON Schema into a form that every provider takes."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json, to_json

from agentq.core.codec import Json, digest

Schema = dict[str, Any]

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


def for_tool(schema: Schema) -> ToolSchema:
    """An object at the top, with no combinator there, and property names that the API takes."""
    return _for_tool(to_json(schema))


def plain_name(name: str) -> str:
    """Up to 64 letters, digits and underscores that are still easy to read, and that no other name gives."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall("[a-zA-Z0-9]+", letters))[:55] or "x"
    return f"{stem}_{digest(name, size=4)}"


@lru_cache(maxsize=1024)
def _for_tool(encoded: bytes) -> ToolSchema:
    schema = from_json(encoded)
    names = (name for node in all_nodes(schema) for name in (*properties_of(node), *required_of(node)))
    aliases = {name: plain_name(name) for name in names if not _PROPERTY_NAME.fullmatch(name)}
    if aliases or schema.keys() & {*_COMBINATORS, "$ref"}:
        schema = _flattened(rewritten(_with_stable_references(schema), lambda node: _with_aliases(node, aliases)))
    return ToolSchema(schema | {"type": "object", "properties": properties_of(schema)}, aliases)


def _with_stable_references(root: Schema) -> Schema:
    """A reference such as `#/anyOf/0/properties/id` would break when its target moves, so it gets a definition."""
    moved: Schema = {}

    def repointed(node: Schema) -> Schema:
        reference = node.get("$ref")
        if not isinstance(reference, str) or not re.match(r"#/(?!(\$defs|definitions)/[^/]*$)", reference):
            return node
        if (name := plain_name(reference)) not in moved:
            moved[name] = {}  # It may refer to itself.
            moved[name] = rewritten(target(root, reference), repointed)
        return node | {"$ref": f"#/$defs/{name}"}

    schema = rewritten(root, repointed)
    return schema | {"$defs": schema.get("$defs", {}) | moved} if moved else schema


def _with_aliases(node: Schema, aliases: Mapping[str, str]) -> Schema:
    def described(name: str, field: Json) -> Json:
        if name not in aliases or not isinstance(field, dict):
            return field
        return field | {"description": f"Stands for {name!r}. {field.get('description', '')}".strip()}

    changes: Schema = {}
    if properties := properties_of(node):
        changes["properties"] = {aliases.get(name, name): described(name, field) for name, field in properties.items()}
    if required := required_of(node):
        changes["required"] = [aliases.get(name, name) for name in required]
    return node | changes


def _flattened(root: Schema) -> Schema:
    """One object with the properties of all alternatives. Its description keeps the rule that joins them."""

    def merged(node: Json, inside: frozenset[str]) -> tuple[dict[str, list[Json]], list[str]]:
        if not isinstance(node, dict):
            return {}, []
        fields, required = {name: [field] for name, field in properties_of(node).items()}, required_of(node)
        groups = [[member] for member in node.get("allOf", [])] + [node.get("anyOf", []), node.get("oneOf", [])]
        if isinstance(reference := node.get("$ref"), str) and reference not in inside:
            groups.append([target(root, reference)])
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
        "properties": properties | properties_of(root),
        "required": list(dict.fromkeys(required)),
        "description": description,
    }


def rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """Applies `change` to every schema in it, innermost first. Data, such as a default or an example, is not one."""

    def nested(value: Json) -> Json:
        if isinstance(value, list):
            return [nested(item) for item in value]
        return rewritten(value, change) if isinstance(value, dict) else value

    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _NESTING:
            node[keyword] = nested(value)
        elif keyword in _NAMING and isinstance(value, dict):
            node[keyword] = {name: nested(item) for name, item in value.items()}
    return change(node)


def all_nodes(schema: Schema) -> list[Schema]:
    found: list[Schema] = []

    def note(node: Schema) -> Schema:
        found.append(node)
        return node

    rewritten(schema, note)
    return found


def target(root: Schema, reference: str) -> Schema:
    """What a reference within the schema points to. One that leads nowhere allows anything."""
    found: Json = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def properties_of(node: Schema) -> Schema:
    return found if isinstance(found := node.get("properties"), dict) else {}


def required_of(node: Schema) -> list[str]:
    return list(map(str, found)) if isinstance(found := node.get("required"), list) else []
