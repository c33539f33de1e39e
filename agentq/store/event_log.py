"""A run's stream: its events, and with them the private entries and members that make up its record."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import get_args

from pydantic import TypeAdapter

from agentq.core.codec import Json
from agentq.events import Event
from agentq.store.records import Repeated
from agentq.store.schema import EVENT_FIELDS, RunRecord
from agentq.store.store import Store
from agentq.store.texts import Packer

PAGE = 500
_RECORD = '{"record":'


@dataclass(frozen=True)
class Entry:
    """An event or a private entry, as it is stored."""

    type: str
    step: str
    node: str
    attempt: int
    time: int
    data: dict[str, Json]
    record: str | None
    """A document, still packed."""


def packed(data: Mapping[str, Json], record: Mapping[str, Json] | None, pack: Packer) -> str:
    """An entry's data. A record that cannot be stored is left out, since the run can do without it."""
    if not record:
        return pack(data)
    try:
        members = ",".join(
            f'"{name}":{pack.once(value.value) if isinstance(value, Repeated) else pack(value)}'
            for name, value in record.items()
        )
    except ValueError:
        return pack(data)
    return f"{_RECORD}{{{members}}},\r{pack(data)[1:]}"


def _parted(document: str) -> tuple[str, str | None]:
    """An entry's data, and its record. JSON has a carriage return only as white space."""
    record, found, rest = document.partition("\r")
    return ("{" + rest, record.removeprefix(_RECORD).removesuffix(",")) if found else (document, None)


def entries(store: Store, run: RunRecord, types: Container[str], start: str = "-", end: str = "+") -> Iterator[Entry]:
    """All of these types, the oldest first."""
    while page := store.command("XRANGE", store.key("events", run.id), start, end, "COUNT", PAGE):
        rows = [(cursor.decode(), *map(bytes.decode, fields.values())) for cursor, fields in page]
        wanted = [row for row in rows if row[1] in types]
        parts = [_parted(row[-1]) for row in wanted]
        details = store.unpack(run.space, [data for data, _ in parts])
        for (cursor, type, step, node, attempt, _), (_, record), data in zip(wanted, parts, details, strict=True):
            yield Entry(type, step, node, int(attempt), int(cursor.partition("-")[0]), data, record)
        if len(page) < PAGE:
            return
        start = f"({rows[-1][0]}"


def read(store: Store, run: str, space: str, after: str | None, count: int = PAGE) -> list[Event]:
    """The next page of events. Those of a type that a later version added are passed over."""
    rows: list[tuple[str, list[str]]] = []
    while wanted := count - len(rows):
        found = store.command("XRANGE", store.key("events", run), f"({after}" if after else "-", "+", "COUNT", wanted)
        for cursor, fields in found:
            after, values = cursor.decode(), [value.decode() for value in fields.values()]
            if is_known(values[0]):
                rows.append((cursor.decode(), values))
        if len(found) < wanted:
            break
    return decode(store, run, space, rows)


def decode(store: Store, run: str, space: str, rows: Sequence[tuple[str, Sequence[str]]]) -> list[Event]:
    return decode_mixed(store, space, [(run, *row) for row in rows])


def decode_mixed(store: Store, space: str, rows: Sequence[tuple[str, str, Sequence[str]]]) -> list[Event]:
    """Each row has its run, its cursor and its fields."""
    details = store.unpack(space, [_parted(fields[-1])[0] for _, _, fields in rows])
    return [
        _adapter().validate_python(
            dict(zip(EVENT_FIELDS, fields, strict=True))
            | data
            | {"run_id": run, "cursor": cursor, "time": int(cursor.partition("-")[0]) / 1000}
        )
        for (run, cursor, fields), data in zip(rows, details, strict=True)
    ]


def is_known(type: str) -> bool:
    return type in _types()


@cache
def _types() -> set[str]:
    return {get_args(kind.model_fields["type"].annotation)[0] for kind in get_args(get_args(Event)[0])}


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
