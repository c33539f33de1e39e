"""Stores runs, threads and batches. Each replaces its earlier copy, so writing one again does no harm."""

import json
import uuid
from collections.abc import Iterable, Sequence

from sqlalchemy import Table, delete, insert, select

from agentq.archive import erasing, tables
from agentq.archive.database import Transaction
from agentq.archive.rows import GroupCopy, Row, RunCopy


def rehearse(transaction: Transaction) -> None:
    """Writes a row and deletes it, which a replica or a user who may only read cannot."""
    put_keys(transaction, owner := f"rehearsal {uuid.uuid4().hex}", ["[]"])
    put_keys(transaction, owner, [])


def put_run(transaction: Transaction, run: RunCopy) -> None:
    erasing.remove_run_rows(transaction, [(run.id, run.sequence)])
    identity = {"run_id": run.id, "sequence": run.sequence}
    shared = identity | {"tenant": run.row["tenant"], "agent": run.row["agent"]}
    for table, rows in (
        (tables.runs, [run.row]),
        (tables.model_calls, run.model_calls),
        (tables.tool_calls, run.tool_calls),
    ):
        _insert(transaction, table, [tables.for_sql({**shared, **row}) for row in rows])
    _insert(transaction, tables.listings, [identity | {"name": name} for name in set(run.indexes)])


def put_group(transaction: Transaction, group: GroupCopy) -> None:
    table = tables.groups
    same = (transaction.ours(table), table.c.kind == group.kind, table.c.id == group.id)
    transaction.connection.execute(delete(table).where(*same))
    _insert(transaction, table, [vars(group) | {"fields": json.dumps(group.fields, ensure_ascii=False)}])


def put_keys(transaction: Transaction, owner: str, pages: Iterable[str]) -> None:
    table = tables.keys
    transaction.connection.execute(delete(table).where(transaction.ours(table), table.c.owner == owner))
    for number, content in enumerate(pages):
        _insert(transaction, table, [{"owner": owner, "page": number, "content": content}])


def stored_fields(transaction: Transaction, space: str, key: str) -> set[str]:
    table = tables.entries
    found = select(table.c.field).where(transaction.ours(table), table.c.space == space, table.c.key == key)
    return set(transaction.connection.scalars(found))


def add_entries(transaction: Transaction, space: str, key: str, entries: Iterable[tuple[str, str]]) -> None:
    rows = [{"space": space, "key": key, "field": field, "value": value} for field, value in entries]
    _insert(transaction, tables.entries, rows)


def _insert(transaction: Transaction, table: Table, rows: Sequence[Row]) -> None:
    if rows:
        transaction.connection.execute(insert(table), [{"namespace": transaction.namespace, **row} for row in rows])
