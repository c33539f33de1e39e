"""Puts archived runs, threads and batches back into Redis for a while, so that everything reads them from there.

Without `archive_url`, these functions do nothing and cost nothing.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from agentq import archive
from agentq.archive.rows import GroupKind, folder_owner, group_owner, run_owner
from agentq.core.chunks import chunks
from agentq.errors import ConfigError, Unavailable
from agentq.store import raw_keys, schema, scripts
from agentq.store.raw_keys import Item
from agentq.store.schema import RunRecord, field
from agentq.store.store import NewerFormat, Store

if TYPE_CHECKING:
    from agentq.archive.database import Transaction

_AT_ONCE = 100
# It allows for a client whose clock is not Redis's.
_FAR_FROM_EXPIRY = 900_000


def may_leave_soon(run: RunRecord) -> bool:
    """Whether `runs` must see to it before its other keys are read."""
    expiry = (run.ended or 0) + run.retention
    return run.archived and (run.parent is not None or expiry < time.time() * 1000 + _FAR_FROM_EXPIRY)


def runs(store: Store, ids: Sequence[str]) -> None:
    """Afterwards each of these that Redis or the archive has is in Redis, for some seconds at least."""
    for page in chunks(ids, _AT_ONCE) if store.has_archive else ():
        if missing := scripts.keep_archived(store, kind="run", ids=page):
            with store.archive.transaction("copy") as transaction:
                for id in missing:
                    _run(store, transaction, id)


def thread(store: Store, space: str) -> None:
    """While the archive is down, a thread that Redis does not know to be there is taken for a new one."""
    try:
        _ensure_group(store, "thread", space)
    except Unavailable:
        if is_archived_thread(store, space):
            raise


def batch(store: Store, id: str) -> None:
    _ensure_group(store, "batch", id)


def budgets(store: Store, ids: Iterable[str]) -> None:
    """Each is kept with the run or the batch that it was given to."""
    of_run, of_batch = schema.limit("run_budget", ""), schema.limit("batch_budget", "")
    for id in ids:
        if id.startswith(of_batch):
            batch(store, id.removeprefix(of_batch))
        else:
            runs(store, [id.removeprefix(of_run)])


def is_archived_thread(store: Store, space: str) -> bool:
    return bool(store.command("SISMEMBER", store.key("archived_threads"), space))


def unreachable(what: str) -> ConfigError:
    return ConfigError(f"{what} is in the archive, and archive_url is not set here. Give it the workers' value.")


def folders_in(names: Iterable[str]) -> list[str]:
    """Those that a run's, a thread's or a batch's hash with these fields owns."""
    start = field("folder", "")
    return [name.removeprefix(start) for name in names if name.startswith(start)]


def _ensure_group(store: Store, kind: GroupKind, id: str) -> None:
    if store.has_archive and scripts.keep_archived(store, kind=kind, ids=[id]):
        with store.archive.transaction("copy") as transaction:
            _group(store, transaction, kind, id)


def _run(store: Store, transaction: Transaction, id: str) -> None:
    present = store.command("HGET", store.key("run", id), field("record"))
    stored = present.decode() if present else archive.reading.newest_record(transaction, id)
    if stored is None:
        return
    run = RunRecord.model_validate_json(stored)
    if run.format > schema.FORMAT:
        raise NewerFormat(run.format)
    if "." in run.space:  # No run's id has a dot.
        if scripts.keep_archived(store, kind="thread", ids=[run.space]):
            _group(store, transaction, "thread", run.space)
    elif run.space != id and scripts.keep_archived(store, kind="run", ids=[run.space]):
        _run(store, transaction, run.space)
    if not present:
        items = _items(transaction, run_owner(id, run.sequence), id if run.space == id else None)
        folders = [run.files] if run.files and not run.in_thread else []
        _write(store, transaction, "run", id, items, folders, {field("record"): stored})
    if run.batch_files and run.batch and scripts.keep_archived(store, kind="batch", ids=[run.batch]):
        _group(store, transaction, "batch", run.batch)


def _group(store: Store, transaction: Transaction, kind: GroupKind, id: str) -> None:
    if found := archive.reading.group(transaction, kind, id):
        items = _items(transaction, group_owner(kind, id), id if kind == "thread" else None)
        _write(store, transaction, kind, id, items, folders_in(found.fields), found.fields, found.position)


def _items(transaction: Transaction, owner: str, space: str | None = None) -> Iterator[Item]:
    yield from raw_keys.decoded(archive.reading.pages(transaction, owner))
    if space:
        yield from ((key, "hash", [name, value]) for key, name, value in archive.reading.entries(transaction, space))


def _write(
    store: Store,
    transaction: Transaction,
    kind: scripts.Owner,
    id: str,
    items: Iterable[Item],
    folders: Sequence[str],
    head: Mapping[str, str],
    position: int = 0,
) -> None:
    of_folders = (item for folder in folders for item in _items(transaction, folder_owner(folder)))
    # The pages are read to their end even if another reader finishes first, since that closes the database's cursor.
    is_wanted = True
    for page, following in pairwise(chain(raw_keys.pages(chain(items, of_folders)), [None])):
        last = head if following is None else None
        is_wanted = is_wanted and scripts.restore(
            store, kind=kind, id=id, parts=page or [], folders=folders, head=last, position=position
        )
