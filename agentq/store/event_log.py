"""Reads a run's events."""

import re
from collections.abc import Sequence
from functools import cache
from typing import get_args

from pydantic import TypeAdapter

from agentq.errors import InvalidInput
from agentq.events import Event
from agentq.store.schema import EVENT_FIELDS
from agentq.store.store import Store

PAGE = 500


def read(store: Store, run: str, space: str, after: str | None, count: int = PAGE) -> list[Event]:
    """The next page of events. Those of a type that a later version added are passed over."""
    if after is not None and not re.fullmatch(r"[0-9]{1,15}-[0-9]{1,15}", after):
        raise InvalidInput(f"{after[:40]!r} is not a cursor. Pass the `cursor` of the last event read.", "after")
    rows: list[tuple[str, list[str]]] = []
    while wanted := count - len(rows):
        entries = store.command("XRANGE", store.key("events", run), f"({after}" if after else "-", "+", "COUNT", wanted)
        for cursor, fields in entries:
            after, values = cursor.decode(), [value.decode() for value in fields.values()]
            if values[0] in _types():
                rows.append((cursor.decode(), values))
        if len(entries) < wanted:
            break
    return decode(store, run, space, rows)


def decode(store: Store, run: str, space: str, rows: Sequence[tuple[str, Sequence[str]]]) -> list[Event]:
    details = store.unpack(space, [fields[-1] for _, fields in rows])
    return [
        _adapter().validate_python(
            dict(zip(EVENT_FIELDS, fields, strict=True))
            | data
            | {"run_id": run, "cursor": cursor, "time": int(cursor.partition("-")[0]) / 1000}
        )
        for (cursor, fields), data in zip(rows, details, strict=True)
    ]


@cache
def _types() -> set[str]:
    return {get_args(kind.model_fields["type"].annotation)[0] for kind in get_args(get_args(Event)[0])}


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
