"""Joins the archive's lists to Redis's. A run, thread or batch that both have is listed once, as Redis has it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from pydantic_core import from_json

from agentq import archive
from agentq.archive.rows import GroupCopy, GroupKind, Selection
from agentq.core.codec import digest
from agentq.errors import Unavailable
from agentq.store import catalogue, fleet, indexes, schema
from agentq.store.schema import RunRecord, Status, field
from agentq.store.store import Store

T = TypeVar("T")

_AT_ONCE = 500
_NEVER_ARCHIVED = {name for status in Status if not status.ended for name in indexes.names(status=status)}


def may_hold(store: Store, names: Sequence[str]) -> bool:
    """Whether the archive may have a run that is in all of these indexes, and that Redis has not."""
    if not store.has_archive or not _NEVER_ARCHIVED.isdisjoint(names):
        return False
    start = schema.index("parent", "")
    return not any(_has_all_children(store, name.removeprefix(start)) for name in names if name.startswith(start))


def _has_all_children(store: Store, id: str) -> bool:
    """So that a recent run can be read whole while the archive is down."""
    if ":" in id or not (stored := store.command("HGET", store.key("run", id), field("record"))):
        return False
    run = RunRecord.model_validate_json(stored)
    if not (run.parent or run.descendants):
        return True
    # Child runs have their parent's retention. A run that was brought back says nothing of them.
    return not run.restored and fleet.now(store) < run.created + run.retention


def merge(
    store: Store, selection: Selection, limit: int, before: str | None, live: Sequence[RunRecord], has_more: bool
) -> tuple[list[RunRecord], str | None]:
    """A page and the next one's cursor. `live` is the same page of Redis's lists, and `has_more` is about those.

    It must have been read first, so that a run which leaves Redis meanwhile is in one of the two.
    """
    try:
        stored = newest(store, selection, limit + 1, None if before is None else int(before))
    except Unavailable:
        if not (has_more and live and _is_recent(store, live[-1])):
            raise
        stored = []
    return cut({run.sequence: run for run in [*stored, *live]}, limit, has_more)


def _is_recent(store: Store, run: RunRecord) -> bool:
    """Whether no run that is newer than this one can have left Redis."""
    shortest = min((listing.retention for listing in catalogue.read_all(store)), default=0)
    return not run.restored and fleet.now(store) < run.created + shortest


def cut(by_position: Mapping[int, T], limit: int, has_more: bool) -> tuple[list[T], str | None]:
    """The newest of what two pages hold together, and the cursor of the next page."""
    positions = sorted(by_position, reverse=True)[:limit]
    is_last = not positions or not (has_more or len(by_position) > limit)
    return [by_position[position] for position in positions], None if is_last else str(positions[-1])


def groups(
    store: Store,
    kind: GroupKind,
    tenant: str | None,
    limit: int,
    before: str | None,
    choose: Callable[[Store, list[GroupCopy]], list[GroupCopy]],
) -> list[GroupCopy]:
    """The newest archived threads or batches, of those that `choose` keeps."""
    found: list[GroupCopy] = []
    owner, position = tenant and digest(tenant, size=16), None if before is None else int(before)
    while len(found) < limit:
        with store.archive.transaction("read") as transaction:
            page = archive.reading.groups(transaction, kind, owner, limit, position)
        found += choose(store, page)
        if len(page) < limit:
            break
        position = page[-1].position
    return found[:limit]


def newest(store: Store, selection: Selection, limit: int, before: int | None = None) -> list[RunRecord]:
    """The newest archived runs, but for those that a retry has taken out of the selection."""
    found: list[RunRecord] = []
    while wanted := min(limit - len(found), _AT_ONCE):
        with store.archive.transaction("read") as transaction:
            page = [from_json(text) for text in archive.reading.records(transaction, selection, wanted, before)]
        live = store.commands(("HGET", store.key("run", fields["id"]), field("record")) for fields in page)
        for fields, in_redis in zip(page, live, strict=True):
            before = fields["sequence"]
            if in_redis and (newer := from_json(in_redis))["sequence"] == before:
                fields = newer
            if fields["format"] <= schema.FORMAT and _has_status(selection, fields["status"]):
                found.append(RunRecord.model_validate(fields))
        if len(page) < wanted:
            break
    return found


def _has_status(selection: Selection, status: str) -> bool:
    start = schema.index("status", "")
    return all(name == start + status for name in selection.indexes if name.startswith(start))
