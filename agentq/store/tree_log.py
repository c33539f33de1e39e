"""Reads the events of a run and of its descendants as one stream. `lua/lib/trees.lua` writes the pointers to those."""

from bisect import bisect_right
from collections.abc import Sequence
from heapq import merge
from itertools import islice
from typing import NamedTuple

from agentq.events import Event
from agentq.store import event_log, indexes, restoring, runs
from agentq.store.schema import RunRecord
from agentq.store.store import Store

Entries = list[tuple[bytes, dict[bytes, bytes]]]


class Place(NamedTuple):
    own: str
    below: str

    def __str__(self) -> str:
        return f"{self.own}.{self.below}"

    def not_before(self, cursor: str) -> "Place":
        """This place, or the one just before the event at `cursor` if that is later."""
        millis, number = _order(cursor)
        start = f"{millis}-{number - 1}" if number else f"{millis - 1}-{10**9}"
        return Place(max(self.own, start, key=_order), max(self.below, start, key=_order))


class _Pointer(NamedTuple):
    id: str
    """Its own, in the stream that it was read from."""
    run: str
    cursor: str


class Tree:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rebuilt: list[_Pointer] | None = None

    def read(self, run: RunRecord, place: Place, count: int) -> tuple[list[Event], Place, bool]:
        """Up to `count` events, the place after them, and whether that is the end for now."""
        store, tree = self._store, self._store.key("tree", run.id)
        # One transaction, or an event could overtake an earlier one of the other stream.
        own, listed, has_pointers = store.commands(
            [
                ("XRANGE", store.key("events", run.id), f"({place.own}", "+", "COUNT", count),
                ("XRANGE", tree, f"({place.below}", "+", "COUNT", count),
                ("EXISTS", tree),
            ]
        )
        below = [_Pointer(id.decode(), to[b"run"].decode(), to[b"at"].decode()) for id, to in listed]
        if run.status.ended and not has_pointers:
            below = self._without_pointers(run, place.below, count)
        mine = [_Pointer(id.decode(), run.id, id.decode()) for id, _ in own]
        # Within a millisecond the descendants come first, as they do in a script that ends a tree.
        page = list(islice(merge(below, mine, key=lambda pointer: _order(pointer.id)[0]), count))
        entries = {run.id: own} | self._entries([pointer for pointer in page if pointer.run != run.id])
        stored = {(id, cursor.decode()): fields for id, found in entries.items() for cursor, fields in found}
        rows, cursors = [], []
        for pointer in page:
            place = place._replace(own=pointer.id) if pointer.run == run.id else place._replace(below=pointer.id)
            # A child run may have expired before its parent.
            values = [value.decode() for value in stored.get((pointer.run, pointer.cursor), {}).values()]
            if values and event_log.is_known(values[0]):
                rows.append((pointer.run, pointer.cursor, values))
                cursors.append(str(place))
        events = zip(event_log.decode_mixed(store, run.space, rows), cursors, strict=True)
        return [event.model_copy(update={"cursor": cursor}) for event, cursor in events], place, len(page) < count

    def _entries(self, pointers: Sequence[_Pointer]) -> dict[str, Entries]:
        first = {pointer.run: pointer.cursor for pointer in reversed(pointers)}
        last = {pointer.run: pointer.cursor for pointer in pointers}
        restoring.runs(self._store, list(last))
        reads = [("XRANGE", self._store.key("events", id), first[id], last[id]) for id in last]
        return dict(zip(last, self._store.commands(reads), strict=True)) if reads else {}

    def _without_pointers(self, run: RunRecord, after: str, count: int) -> list[_Pointer]:
        """Version 0.1 wrote none. Once its tree has ended, they can be worked out, and come out the same each time."""
        if self._rebuilt is None:
            found, ahead = [], runs.ids(self._store, indexes.names(parent=run.id))
            for number, id in enumerate(ahead):
                ahead += runs.ids(self._store, indexes.names(parent=id))
                restoring.runs(self._store, [id])
                entries = self._store.command("XRANGE", self._store.key("events", id), "-", "+")
                found += [(_order(cursor.decode()), number, id, cursor.decode()) for cursor, _ in entries]
            self._rebuilt = [
                _Pointer(f"{order[0]}-{number}", id, cursor)
                for number, (order, _, id, cursor) in enumerate(sorted(found))
            ]
        start = bisect_right(self._rebuilt, _order(after), key=lambda pointer: _order(pointer.id))
        return self._rebuilt[start : start + count]


def _order(id: str) -> tuple[int, int]:
    millis, _, number = id.partition("-")
    return int(millis), int(number)
