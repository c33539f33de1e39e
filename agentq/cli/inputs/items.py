"""An input together with where it was read, so that a message can name the place."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agentq.cli.exits import Stop
from agentq.cli.options import DecimalMark, Format
from agentq.core import limits, payloads
from agentq.errors import InvalidInput

Schema = Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The options that say how to read an input. What they leave open is recognised."""

    format: Format | None = None
    batch: bool | None = None
    key: str | None = None
    column: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None


@dataclass(frozen=True)
class Item:
    value: Any
    place: str
    """Such as `jobs.jsonl, line 7`. Empty for an argument."""
    key: str | None = None
    """A row's cell in the key column, which need not be part of the value."""

    def check(self, schema: Schema) -> None:
        try:
            payloads.checked(self.value, schema, "input")
        except InvalidInput as error:
            raise Stop(f"{self.place}: {error}" if self.place else str(error)) from None


def fits(value: Any, schema: Schema) -> bool:
    try:
        payloads.checked(value, schema, "input")
    except InvalidInput:
        return False
    return True


def keyed(items: list[Item], field: str | None) -> dict[str, Item]:
    """Each item under the value of its `field`, or under its position."""
    found: dict[str, Item] = {}
    for position, item in enumerate(items):
        key = position if field is None else item.value.get(field) if isinstance(item.value, dict) else None
        key = key if item.key is None else item.key
        if type(key) not in (str, int) or not 1 <= len(str(key)) <= limits.KEY_LENGTH:
            raise Stop(f"{item.place}: --key needs a field {field!r} that holds a whole number or a short text.")
        if (first := found.setdefault(str(key), item)) is not item:
            raise Stop(f"{item.place}: the key {key!r} is already that of {first.place}. Give each its own.")
    return found
