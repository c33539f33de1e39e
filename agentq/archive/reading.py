"""Finds archived runs, threads and batches. No query's work grows with the size of the archive."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal

from sqlalchemy import ColumnElement, RowMapping, select

from agentq.archive import tables
from agentq.archive.database import Transaction
from agentq.archive.rows import GroupCopy, GroupKind, Selection
from agentq.core.chunks import chunks
from agentq.core.codec import digest

# Of several filters, the one that is likely to match the fewest runs is read, and the rest are looked up.
_BROADEST_LAST = ("parent", "thread", "batch", "metadata", "tenant", "status:failed", "status:cancelled", "agent")
_PAGES_AT_ONCE, _ENTRIES_AT_ONCE, _OWNERS_AT_ONCE = 4, 200, 500
_FEW = 10


def newest_record(transaction: Transaction, run_id: str) -> str | None:
    """That of the last run to have this id."""
    runs = tables.runs
    # Sorted here, since a planner that is given the order may walk the whole index of sequences for it.
    found = select(runs.c.sequence, runs.c.record).where(transaction.ours(runs), runs.c.run_id == run_id)
    return max(transaction.connection.execute(found).all(), default=(0, None))[1]


def ids_between(
    transaction: Transaction, kind: Literal["run", "batch"], first: str, last: str, tenant: str | None
) -> list[str]:
    """A few of the runs' or batches' ids in this range: any, or this tenant's."""
    if kind == "run":
        table, id, owner = tables.runs, tables.runs.c.run_id, tenant
    else:
        table, id, owner = tables.groups, tables.groups.c.id, tenant and digest(tenant, size=16)
    found = select(id).distinct().where(transaction.ours(table), id.between(first, last))
    if kind == "batch":
        found = found.where(table.c.kind == kind)
    if tenant is not None:
        found = found.where(table.c.tenant == owner)
    return list(transaction.connection.scalars(found.limit(_FEW)))


def records(transaction: Transaction, selection: Selection, limit: int, before: int | None = None) -> list[str]:
    """Those of the newest runs whose sequence number is under `before`."""
    runs = tables.runs
    names = sorted(selection.indexes, key=_breadth)
    source = tables.listings if names else runs
    conditions: list[ColumnElement[bool]] = [transaction.ours(source)]
    if names:
        conditions.append(source.c.name == names[0])
    for name in names[1:]:
        other = tables.listings.alias()
        same_run = (other.c[column] == source.c[column] for column in ("namespace", "sequence", "run_id"))
        # Given EXISTS, PostgreSQL expects one match in all, and plans for the whole range and not for a page of it.
        listed_too = select(other.c.sequence).where(other.c.name == name, *same_run).scalar_subquery()
        conditions.append(listed_too.is_not(None))
    if selection.until is not None:
        before = min(_last_before(transaction, selection.until) + 1, 2**62 if before is None else before)
    if before is not None:
        conditions.append(source.c.sequence < before)
    if selection.since is not None:
        conditions.append(source.c.sequence > _last_before(transaction, selection.since))
    page = select(source.c.run_id, source.c.sequence).where(*conditions).order_by(source.c.sequence.desc()).limit(limit)
    listed = page.subquery()
    same = (transaction.ours(runs), runs.c.run_id == listed.c.run_id, runs.c.sequence == listed.c.sequence)
    found = select(select(runs.c.record).where(*same).scalar_subquery()).order_by(listed.c.sequence.desc())
    return list(transaction.connection.scalars(found.select_from(listed)))


def _breadth(name: str) -> int:
    return next((place for place, kind in enumerate(_BROADEST_LAST) if name.startswith(kind)), len(_BROADEST_LAST))


def _last_before(transaction: Transaction, time: int) -> int:
    """The sequence number of the last run that was created before then, or 0. Numbers rise with time."""
    runs = tables.runs
    earlier = select(runs.c.sequence).where(transaction.ours(runs), runs.c.created_at < tables.moment(time))
    last = earlier.order_by(runs.c.created_at.desc(), runs.c.sequence.desc()).limit(1)
    return transaction.connection.scalar(last) or 0


def records_in_space(transaction: Transaction, space: str, limit: int) -> list[str]:
    runs = tables.runs
    found = select(runs.c.record).where(transaction.ours(runs), runs.c.space == space).limit(limit)
    return list(transaction.connection.scalars(found))


def group(transaction: Transaction, kind: GroupKind, id: str) -> GroupCopy | None:
    table = tables.groups
    found = select(table).where(transaction.ours(table), table.c.kind == kind, table.c.id == id)
    return next(map(_group, transaction.connection.execute(found).mappings().all()), None)


def groups(
    transaction: Transaction, kind: GroupKind, tenant: str | None, limit: int, before: int | None = None
) -> list[GroupCopy]:
    """The newest threads or batches whose position is under `before`: all, or those with this tenant's digest."""
    table = tables.groups
    found = select(table).where(transaction.ours(table), table.c.kind == kind)
    if tenant is not None:
        found = found.where(table.c.tenant == tenant)
    if before is not None:
        found = found.where(table.c.position < before)
    rows = transaction.connection.execute(found.order_by(table.c.position.desc()).limit(limit))
    return list(map(_group, rows.mappings()))


def _group(row: RowMapping) -> GroupCopy:
    return GroupCopy(row["kind"], row["id"], row["tenant"], row["position"], json.loads(row["fields"]))


def pages(transaction: Transaction, owner: str) -> Iterator[str]:
    table = tables.keys
    found = select(table.c.content).where(transaction.ours(table), table.c.owner == owner).order_by(table.c.page)
    with transaction.connection.execute(found.execution_options(yield_per=_PAGES_AT_ONCE)) as rows:
        yield from rows.scalars()


def entries(transaction: Transaction, space: str) -> Iterator[tuple[str, str, str]]:
    """Each with its key and its field."""
    table = tables.entries
    found = select(table.c.key, table.c.field, table.c.value).where(transaction.ours(table), table.c.space == space)
    with transaction.connection.execute(found.execution_options(yield_per=_ENTRIES_AT_ONCE)) as rows:
        yield from ((key, field, value) for key, field, value in rows)


def stored_owners(transaction: Transaction, owners: Sequence[str]) -> set[str]:
    table, found = tables.keys, set[str]()
    for page in chunks(owners, _OWNERS_AT_ONCE):
        among = table.c.owner.in_(page)
        found.update(transaction.connection.scalars(select(table.c.owner).where(transaction.ours(table), among)))
    return found
