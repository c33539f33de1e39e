"""Reads a run's events."""

import re
from collections.abc import Sequence
from functools import cache

from pydantic import TypeAdapter

from agentq.errors import InvalidInput
from agentq.events import Event
from agentq.store.store import Store

PAGE = 500
_FIELDS = ("type", "step", "node", "attempt", "data")


def read(store: Store, run: str, space: str, after: str | None) -> list[Event]:
    """The next page of events."""
    if after is not None and not re.fullmatch(r"[0-9]{1,15}-[0-9]{1,15}", after):
        raise InvalidInput(f"{after[:40]!r} is not a cursor. Pass the `cursor` of the last event read.", "after")
    entries = store.command("XRANGE", store.key("events", run), f"({after}" if after else "-", "+", "COUNT", PAGE)
    rows = [(cursor.decode(), [value.decode() for value in fields.values()]) for cursor, fields in entries]
    return decode(store, run, space, rows)


def decode(store: Store, run: str, space: str, rows: Sequence[tuple[str, Sequence[str]]]) -> list[Event]:
    details = store.unpack(space, [fields[-1] for _, fields in rows])
    return [
        _adapter().validate_python(
            dict(zip(_FIELDS, fields, strict=True))
            | data
            | {"run_id": run, "cursor": cursor, "time": int(cursor.partition("-")[0]) / 1000}
        )
        for (cursor, fields), data in zip(rows, details, strict=True)
    ]


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
