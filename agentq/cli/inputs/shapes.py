"""What a JSON Schema takes, in the terms that reading a table needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentq.cli.inputs.items import Schema

_Node = Mapping[str, Any]
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def loosely(name: str) -> str:
    """So that the heading `Order ID` finds the field `order_id`."""
    return "".join(filter(str.isalnum, name.casefold()))


@dataclass(frozen=True, eq=False)
class Shape:
    """A place in a schema, with its references followed and its unions taken together."""

    branches: list[_Node]
    definitions: _Node

    @classmethod
    def of(cls, schema: Schema) -> "Shape":
        return cls([], (schema or {}).get("$defs", {}))._over([schema or {}])

    @cached_property
    def types(self) -> set[str]:
        """Empty where anything fits."""
        named = (branch.get("type", []) for branch in self.branches)
        found = {name for names in named for name in ([names] if isinstance(names, str) else names)}
        return found | {_TYPES.get(type(choice), "object") for choice in self.choices}

    @cached_property
    def choices(self) -> list[Any]:
        listed = ([branch["const"]] if "const" in branch else branch.get("enum", []) for branch in self.branches)
        return [choice for choices in listed for choice in choices]

    @cached_property
    def formats(self) -> set[str | None]:
        """Those of its texts, with None for a text that has no format."""
        return {branch.get("format") for branch in self.branches if branch.get("type") == "string"}

    @cached_property
    def fields(self) -> list[str]:
        return list({name: None for branch in self.branches for name in branch.get("properties", {})})

    @cached_property
    def required(self) -> list[str]:
        objects = [branch for branch in self.branches if "properties" in branch]
        return [name for name in self.fields if all(name in branch.get("required", ()) for branch in objects)]

    def members(self) -> list["Shape"]:
        """Each member of its union that is an object."""
        return [Shape([branch], self.definitions) for branch in self.branches if "properties" in branch]

    def choice(self, cell: str) -> list[Any]:
        """The one of its choices that a cell names, in any case, or nothing."""
        alike = [choice for choice in self.choices if str(choice).casefold() == cell.strip().casefold()]
        return [cell] if cell in self.choices else alike if len(alike) == 1 else []

    def allows(self, cell: str) -> bool:
        """False where it takes only some choices, and the cell is none of them."""
        is_free = any(not item.keys() & {"const", "enum"} and item.get("type") != "null" for item in self.branches)
        return is_free or not self.choices or bool(self.choice(cell))

    def field(self, name: str) -> "Shape":
        declared = [branch["properties"][name] for branch in self.branches if name in branch.get("properties", {})]
        return self._over(declared or [branch.get("additionalProperties") for branch in self.branches])

    def at(self, path: tuple[str, ...]) -> "Shape":
        return self.field(path[0]).at(path[1:]) if path else self

    def path(self, heading: str) -> tuple[str, ...] | None:
        """The field that a heading names, where `address.city` is one inside another."""
        if heading in self.fields:
            return (heading,)
        if len(alike := [name for name in self.fields if loosely(name) == loosely(heading)]) == 1:
            return (alike[0],)
        first, dot, rest = heading.partition(".")
        if dot and (outer := self.path(first)) and (inner := self.field(outer[0]).path(rest)):
            return outer + inner
        is_open = any(
            branch.get("additionalProperties", branch.get("type", "object") == "object" and "properties" not in branch)
            for branch in self.branches
        )
        return (heading,) if heading and is_open else None

    def _over(self, nodes: list[Any]) -> "Shape":
        return Shape([branch for node in nodes for branch in self._branches(node, ())], self.definitions)

    def _branches(self, node: Any, followed: tuple[str, ...]) -> Iterator[_Node]:
        if node is True:
            yield {}
        elif not isinstance(node, Mapping):
            return
        elif name := node.get("$ref", "").rpartition("/")[2]:
            if name not in followed:
                yield from self._branches(self.definitions.get(name), (*followed, name))
        elif members := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
            for member in members:
                yield from self._branches(member, followed)
        else:
            yield node
