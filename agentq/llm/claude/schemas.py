"""Which schemas the API can enforce, and in what form."""

from dataclasses import dataclass
from functools import lru_cache

from anthropic import transform_schema
from pydantic_core import from_json, to_json

from agentq.llm.tool_schemas import Schema, all_nodes, properties_of, required_of, rewritten, target

_STRICT_TOOLS, _UNIONS, _OPTIONALS = 20, 16, 24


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


@lru_cache(maxsize=1024)
def _grammar(encoded: bytes) -> Grammar | None:
    schema = from_json(encoded)
    try:
        whole = transform_schema(_inlined(schema, schema, ()))
        # The API refuses definitions beside a union at the root, which is what `A | B` and `A | None` give.
        sent = whole if "anyOf" in whole else transform_schema(schema)
    except (ValueError, TypeError):
        return None
    nodes = all_nodes(whole)
    return Grammar(
        sent,
        unions=sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes),
        optionals=sum(len(properties_of(node).keys() - required_of(node)) for node in nodes),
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
        return _inlined(target(root, reference), root, (*inside, reference)) | beside

    return rewritten({keyword: value for keyword, value in schema.items() if keyword != "$defs"}, inline)
