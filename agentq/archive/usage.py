"""Sums the usage of archived runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table, bindparam, distinct, func, literal_column, select

from agentq.archive import tables
from agentq.archive.database import Transaction
from agentq.archive.rows import TOKENS, Dimension, Sums, UsageQuery
from agentq.core.chunks import chunks

_AT_ONCE = 500


def revisions(transaction: Transaction, sequences: Sequence[int]) -> dict[int, int]:
    """The stored revision of each of these runs that is archived."""
    runs, found = tables.runs, dict[int, int]()
    for page in chunks(sequences, _AT_ONCE):
        among = runs.c.sequence.in_(page)
        rows = transaction.connection.execute(
            select(runs.c.sequence, runs.c.revision).where(transaction.ours(runs), among)
        )
        found |= {row.sequence: row.revision for row in rows}
    return found


def sums(transaction: Transaction, query: UsageQuery, without: Collection[int]) -> Sums:
    """`without` has the sequence numbers of the runs to leave out."""
    calls, runs, total = tables.model_calls, tables.runs, Sums()

    def add(table: Table, time: ColumnElement[Any], figures: Mapping[str, ColumnElement[Any]]) -> None:
        by = [_dimension(transaction, table, time, name) for name in query.by]
        conditions = _conditions(table, time, query, without)
        found = select(*by, *figures.values()).where(transaction.ours(table), *conditions).group_by(*by)
        for row in transaction.connection.execute(found):
            total.add(row[: len(by)], {name: float(n or 0) for name, n in zip(figures, row[len(by) :], strict=True)})

    of_calls: dict[str, ColumnElement[Any]] = {name: func.sum(calls.c[name]) for name in (*TOKENS, "cost_usd")}
    of_calls["model_calls"] = func.count().filter(calls.c.replied)
    of_calls["unpriced_calls"] = func.count().filter(calls.c.cost_usd.is_(None))
    if "model" in query.by:
        of_calls["runs"] = func.count(distinct(calls.c.sequence))
    else:
        add(runs, runs.c.created_at, {"runs": func.count()})
    add(calls, calls.c.started_at, of_calls)
    return total


def _dimension(transaction: Transaction, table: Table, time: ColumnElement[Any], name: Dimension) -> ColumnElement[Any]:
    if name != "day":
        return table.c[name]
    if transaction.is_sqlite:
        return func.date(time)
    return func.to_char(func.timezone(literal_column("'UTC'"), time), literal_column("'YYYY-MM-DD'"))


def _conditions(
    table: Table, time: ColumnElement[Any], query: UsageQuery, without: Collection[int]
) -> list[ColumnElement[bool]]:
    found = []
    if query.since is not None:
        found.append(time >= tables.moment(query.since))
    if query.until is not None:
        found.append(time < tables.moment(query.until))
    if query.tenant is not None:
        found.append(table.c.tenant == tables.storable(query.tenant))
    if query.agent is not None:
        found.append(table.c.agent == tables.storable(query.agent))
    if without:  # They may be more than a statement can have parameters.
        found.append(table.c.sequence.not_in(bindparam("without", list(without), literal_execute=True)))
    return found
