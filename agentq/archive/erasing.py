"""Deletes archived runs, threads and batches."""

import json
from collections.abc import Iterable, Sequence

from sqlalchemy import Table, bindparam, delete, select

from agentq.archive import tables
from agentq.archive.database import Transaction
from agentq.archive.rows import GroupKind, Row, folder_owner, group_owner, run_owner

Identity = tuple[str, int]
"""A run's id and its sequence number."""


def remove_run_rows(transaction: Transaction, identities: Sequence[Identity]) -> None:
    """What `writing.put_run` stored."""
    runs = tables.runs
    ids = {id for id, _ in identities}
    found = select(runs.c.run_id, runs.c.sequence, runs.c.record).where(transaction.ours(runs), runs.c.run_id.in_(ids))
    wanted, rows, listed = set(identities), list[Row](), list[Row]()
    for id, sequence, stored in transaction.connection.execute(found).all():
        if (id, sequence) in wanted:
            rows.append(row := {"run_id": id, "sequence": sequence})
            record = json.loads(stored)
            listed += [row | {"name": name} for name in [*record["indexes"].split(), f"status:{record['status']}"]]
    _delete(transaction, tables.listings, listed)
    for table in (tables.model_calls, tables.tool_calls, runs):
        _delete(transaction, table, rows)


def remove_runs(transaction: Transaction, identities: Sequence[Identity]) -> None:
    remove_run_rows(transaction, identities)
    _delete(transaction, tables.keys, [{"owner": run_owner(*identity)} for identity in identities])
    # A run that is in no thread names its own conversation, which it shares with any other run that has had its id.
    runs, spaces = tables.runs, {id for id, _ in identities}
    left = select(runs.c.run_id).where(transaction.ours(runs), runs.c.run_id.in_(spaces))
    spaces -= set(transaction.connection.scalars(left))
    _delete(transaction, tables.entries, [{"space": space} for space in spaces])


def remove_group(transaction: Transaction, kind: GroupKind, id: str) -> None:
    _delete(transaction, tables.groups, [{"kind": kind, "id": id}])
    _delete(transaction, tables.keys, [{"owner": group_owner(kind, id)}])
    if kind == "thread":
        _delete(transaction, tables.entries, [{"space": id}])


def remove_folders(transaction: Transaction, folders: Iterable[str]) -> None:
    _delete(transaction, tables.keys, [{"owner": folder_owner(folder)} for folder in folders])


def _delete(transaction: Transaction, table: Table, matches: Sequence[Row]) -> None:
    if matches:
        conditions = (table.c[name] == bindparam(name) for name in matches[0])
        transaction.connection.execute(delete(table).where(transaction.ours(table), *conditions), list(matches))
