"""Copies ended runs from Redis to the archive, with their threads, batches and lists of files.

Each owner is locked in the database before it is read from Redis, so an older copy never replaces a newer one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentq import archive
from agentq.archive.rows import TOKENS, GroupCopy, GroupKind, Row, RunCopy, folder_owner, group_owner, run_owner
from agentq.core.chunks import chunks
from agentq.core.codec import Json, digest, encode
from agentq.store import files, indexes, raw_keys, restoring, runs, schema, scripts, trail
from agentq.store.raw_keys import Item, text
from agentq.store.schema import KEYS, RunRecord, Status, field
from agentq.store.store import Evicted, Store

if TYPE_CHECKING:
    from agentq.archive.database import Transaction

# The analysts' tables leave out a larger input, output or set of arguments. The raw keys have it.
_VALUE_BYTES = 100_000
_ENTRIES_AT_ONCE = 200


class Outdated(Exception):
    """What was being copied has changed or gone, so nothing was committed."""


@dataclass(frozen=True)
class Copied:
    revision: int
    changes: int | None
    """Those of its thread that the copy has."""


def copy_run(store: Store, id: str) -> Copied:
    """In one transaction. Raises `Outdated`, or `Unavailable` for the database."""
    stored, run = _ended(store, id)
    if run.parent:  # Its conversation may have left Redis with the top of its tree.
        restoring.runs(store, [id])
    with store.archive.transaction("copy") as transaction:
        transaction.lock(f"{transaction.namespace} run {id}")
        stored, run = _ended(store, id)
        archive.writing.put_run(transaction, _rows(store, run, stored))
        keys = raw_keys.read(store, [template % id for template in schema.RUN_KEYS])
        archive.writing.put_keys(transaction, run_owner(id, run.sequence), raw_keys.encoded(_lasting(run, keys)))
        if run.space == id:
            _copy_space(store, transaction, id)
        thread = _copy_group(store, transaction, "thread", run.space, run.tenant) if run.in_thread else None
        if run.batch and _has_settled(store, run.batch, id):
            _copy_group(store, transaction, "batch", run.batch, run.tenant)
        if run.files:
            _copy_folder(store, transaction, run.files)
        # An erasure that comes after this look waits for the commit, and so removes the copy too.
        if _ended(store, id)[1].revision != run.revision:
            raise Outdated
    return Copied(run.revision, None if thread is None else _changes(thread))


def copy_group(store: Store, kind: GroupKind, id: str, tenant: str | None) -> None:
    """For a client that has changed a thread or a batch. Raises `Unavailable` for the database."""
    with suppress(Outdated):
        with store.archive.transaction("copy") as transaction:
            fields = _copy_group(store, transaction, kind, id, tenant)
            if not store.command("EXISTS", store.key(kind, id)):
                raise Outdated
        if kind == "thread":
            scripts.finish_thread_copy(store, space=id, changes=_changes(fields))


def _ended(store: Store, id: str) -> tuple[str, RunRecord]:
    stored = store.command("HGET", store.key("run", id), field("record"))
    if not stored or not (run := RunRecord.model_validate_json(stored)).status.ended or run.deleting:
        raise Outdated
    return text(stored), run


def _lasting(run: RunRecord, items: Iterable[Item]) -> Iterator[Item]:
    """Leaves out the record, which is a column, and the notices, which hold places that a restored run has not."""
    record, steps = (KEYS["run"] % run.id, field("record")), KEYS["steps"] % run.id
    for key, kind, entry in items:
        if (key, entry[0]) != record and not (key == steps and json.loads(entry[1])["kind"] == "notice"):
            yield key, kind, entry


def _has_settled(store: Store, batch: str, run_id: str) -> bool:
    unfinished = [field("count", status) for status in Status if not status.ended]
    last, counts = store.commands(
        [("LINDEX", store.key("batch_ended", batch), -1), ("HMGET", store.key("batch", batch), *unfinished)]
    )
    return text(last) == run_id and not any(int(count or 0) for count in counts)


def _copy_group(store: Store, transaction: Transaction, kind: GroupKind, id: str, tenant: str | None) -> dict[str, str]:
    owner = group_owner(kind, id)
    transaction.lock(f"{transaction.namespace} {owner}")
    head, *rest = (template % id for template in (schema.THREAD_KEYS if kind == "thread" else schema.BATCH_KEYS))
    fields = {name: value for _, _, (name, value) in raw_keys.read(store, [head])}
    if not fields:  # Redis has lost it, and the archive's last copy is the best that there is.
        return fields
    if kind == "batch":
        fields[field("budget")] = json.dumps(runs.budget_figures(store, schema.limit("batch_budget", id)))
    copy = GroupCopy(
        kind, id, None if tenant is None else digest(tenant, size=16), _position(store, kind, id, fields), fields
    )
    archive.writing.put_group(transaction, copy)
    archive.writing.put_keys(transaction, owner, raw_keys.encoded(raw_keys.read(store, rest)))
    if kind == "thread":  # After its head, so that the entries reach that far.
        _copy_space(store, transaction, id)
    folders = {folder_owner(folder): folder for folder in restoring.folders_in(fields)}
    for new in folders.keys() - archive.reading.stored_owners(transaction, list(folders)):
        _copy_folder(store, transaction, folders[new])
    return fields


def _position(store: Store, kind: GroupKind, id: str, fields: Mapping[str, str]) -> int:
    """Its score in Redis's lists."""
    if kind == "thread":
        return int(store.command("ZSCORE", store.key("index", schema.index("threads")), id) or 0)
    return int(json.loads(fields.get(field("record"), "{}")).get("sequence", 0))


def _changes(thread: Mapping[str, str]) -> int:
    return int(thread.get(field("changes"), 0))


def _copy_space(store: Store, transaction: Transaction, space: str) -> None:
    keys = [template % space for template in schema.SPACE_KEYS]
    for key, names in zip(keys, store.commands(("HKEYS", store.key("named", key)) for key in keys), strict=True):
        new = list(set(map(text, names)) - archive.writing.stored_fields(transaction, space, key)) if names else []
        for page in chunks(new, _ENTRIES_AT_ONCE):
            if None in (values := store.command("HMGET", store.key("named", key), *page)):
                raise Outdated
            archive.writing.add_entries(transaction, space, key, zip(page, map(text, values), strict=True))


def _copy_folder(store: Store, transaction: Transaction, folder: str) -> None:
    if store.command("EXISTS", store.key("files", folder)):
        transaction.lock(f"{transaction.namespace} {folder_owner(folder)}")
        files.mark_archived(store, folder)
        pages = raw_keys.encoded(raw_keys.read(store, [KEYS["files"] % folder]))
        archive.writing.put_keys(transaction, folder_owner(folder), pages)


def _rows(store: Store, run: RunRecord, stored: str) -> RunCopy:
    try:
        calls = trail.read(store, run)
        documents = store.command("HMGET", store.key("run", run.id), field("input"), field("output"))
        input, output = store.unpack(run.space, [text(document or "null") for document in documents])
    except Evicted:  # What is left of it is still worth keeping.
        calls, input, output = trail.Trail([], []), None, None
    row = {
        **_picked(run, "agent", "tenant", "thread", "batch", "parent", "forked_from", "metadata", "space", "revision"),
        **{name: int(run.usage.get(name, 0)) for name in ("model_calls", *TOKENS)},
        "status": run.status.value,
        "batch_key": run.key,
        "input": _if_small(input),
        "output": _if_small(output),
        "error_code": run.error and run.error.code,
        "error_message": run.error and run.error.message,
        "created_at": run.created,
        "started_at": run.started,
        "ended_at": run.ended,
        "steps": run.visits,
        "cost_usd": None if run.usage.get("unpriced_calls") else run.usage.get("usd", 0),
        "record": stored,
    }
    listed = [*run.indexes.split(), *indexes.names(status=run.status)]
    return RunCopy(
        run.id,
        run.sequence,
        row,
        [name for name in listed if name != indexes.ALL],
        [model_call_row(call) for call in calls.model_calls],
        [_tool_call_row(number, call) for number, call in enumerate(calls.tool_calls, 1)],
    )


def model_call_row(call: trail.CallRecord) -> Row:
    return {
        **_picked(call, "number", "step", "node", "attempt", "model", "provider"),
        **_picked(call, "replied", "stop_reason", "error_code"),
        **_picked(call.usage, *TOKENS),
        "started_at": call.started,
        "ended_at": call.ended,
        "cost_usd": call.usd if call.billed else 0,
    }


def _tool_call_row(number: int, call: trail.ToolCallRecord) -> Row:
    return {
        **_picked(call, "step", "node", "attempt", "tool", "call_id", "is_error", "seconds", "worker"),
        "number": number,
        "arguments": _if_small(call.arguments),
        "started_at": call.started,
        "ended_at": call.ended,
    }


def _picked(source: object, *names: str) -> dict[str, Json]:
    return {name: getattr(source, name) for name in names}


def _if_small(value: Json) -> Json:
    return value if len(encode(value)) <= _VALUE_BYTES else None
