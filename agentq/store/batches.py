"""Reads batches: their records, their counts by status, and their runs in the order they ended."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from agentq.archive.rows import GroupCopy
from agentq.core.chunks import chunks
from agentq.errors import NotFound
from agentq.store import archived_lists, indexes, restoring, runs, scripts
from agentq.store.records import millis
from agentq.store.schema import BatchRecord, RunRecord, Status, field, index, limit
from agentq.store.store import Store

PAGE = 200
_RETRY_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class StoredBatch:
    record: BatchRecord
    counts: dict[Status, int]
    usage: dict[str, float]
    """As in a run's record."""
    ended: int | None
    """When its last item ended, if all are stored and have ended."""
    budget: dict[str, int]
    """The figures of the budget that its items share. It is empty if there is none."""


def counts(store: Store, id: str) -> dict[Status, int]:
    return _counts(_fields(store, id))


def _fields(store: Store, id: str) -> dict[str, str]:
    if ":" not in id and id.isascii():
        restoring.batch(store, id)
    found = ":" not in id and id.isascii() and store.command("HGETALL", store.key("batch", id))
    if not (found and _is_visible(store, id, fields := _decoded(found))):
        raise NotFound(f"No batch has the id {id[:130]!r}. It may have expired.")
    return fields


def _is_visible(store: Store, id: str, fields: dict[str, str]) -> bool:
    if store.tenant is None:
        return True
    if field("record") in fields:
        return BatchRecord.model_validate_json(fields[field("record")]).tenant == store.tenant
    # Version 0.1 submitted it, and only its items say whose it is.
    return any(run.tenant == store.tenant for run in runs.page(store, indexes.names(batch=id), 1, None)[0])


def ended(store: Store, id: str, start: int) -> list[str]:
    """A page of run ids. A run that was retried is listed each time it ends."""
    return [run.decode() for run in store.command("LRANGE", store.key("batch_ended", id), start, start + PAGE - 1)]


def load(store: Store, id: str) -> StoredBatch:
    fields = _fields(store, id)
    if field("record") in fields:
        return _stored(store, fields)
    # Version 0.1 submitted it, so all is worked out from its items.
    first, last_end, usage = None, 0, Counter[str]()
    for run in items(store, id):
        first, last_end = first or run, max(last_end, run.ended or 0)
        usage.update(run.usage)
    if first is None:
        raise NotFound(f"The batch {id} has no items left. They have expired, or were deleted.")
    found = _counts(fields)
    shared = first.model_dump(include={"agent", "tenant", "metadata", "created", "sequence"})
    record = BatchRecord(id=id, size=sum(found.values()), **shared)
    return StoredBatch(record, found, dict(usage), last_end if _is_settled(found) else None, _budget(store, id))


def page(
    store: Store, agent: str | None, tenant: str | None, most: int, before: str | None
) -> tuple[list[StoredBatch], str | None]:
    """The newest batches of this agent and tenant, and the cursor of the next page."""
    live, following = _live_page(store, agent, tenant, most, before)
    if not store.has_archive:
        return live, following

    def of_agent(store: Store, copies: list[GroupCopy]) -> list[GroupCopy]:
        records = ((copy, copy.fields.get(field("record"))) for copy in copies)
        return [
            copy for copy, found in records if found and agent in (None, BatchRecord.model_validate_json(found).agent)
        ]

    merged = {batch.record.sequence: batch for batch in live}
    copies = archived_lists.groups(store, "batch", tenant, most + 1, before, of_agent)
    for copy in (copy for copy in copies if copy.position not in merged):
        # One that was brought back, and maybe retried, is in Redis but not in its lists.
        fields = _decoded(store.command("HGETALL", store.key("batch", copy.id)))
        if field("record") in fields:
            merged[copy.position] = _stored(store, fields)
        else:
            merged[copy.position] = replace(_stored(store, dict(copy.fields)), budget=_archived_budget(copy))
    return archived_lists.cut(merged, most, following is not None)


def _archived_budget(copy: GroupCopy) -> dict[str, int]:
    figures: dict[str, int] = json.loads(copy.fields.get(field("budget"), "{}"))
    return figures


def _live_page(
    store: Store, agent: str | None, tenant: str | None, most: int, before: str | None
) -> tuple[list[StoredBatch], str | None]:
    name = (indexes.names(tenant=tenant) or indexes.names(agent=agent) or [indexes.ALL])[0]
    key, found = store.key("index", index("batches", name)).encode(errors="replace"), list[StoredBatch]()
    count = min(most + 1, PAGE) if agent is None or tenant is None else PAGE
    while True:
        newest = f"({before}" if before else "+inf"
        listed = store.command("ZRANGE", key, newest, "-inf", "BYSCORE", "REV", "LIMIT", 0, count, "WITHSCORES")
        hashes = store.commands([("HGETALL", store.key("batch", id.decode())) for id in listed[::2]])
        for fields in map(_decoded, hashes):
            record = field("record") in fields and BatchRecord.model_validate_json(fields[field("record")])
            if record and agent in (None, record.agent):  # One with no record has just expired.
                if len(found) == most:
                    return found, str(found[-1].record.sequence)
                found.append(_stored(store, fields))
        if len(hashes) < count:
            return found, None
        before = str(int(float(listed[-1])))


def items(store: Store, id: str, status: Status | None = None) -> Iterator[RunRecord]:
    """Oldest first, read a page at a time."""
    for ids in chunks(runs.ids(store, indexes.names(batch=id, status=status)), PAGE):
        yield from runs.load_many(store, ids)


@contextmanager
def retrying(store: Store, id: str) -> Iterator[Callable[[], None]]:
    """The batch does not count as finished until the block ends. Call what this gives before each item."""
    renew_at = 0.0

    def go_on() -> None:
        nonlocal renew_at
        if time.monotonic() >= renew_at:
            renew_at = time.monotonic() + _RETRY_PATIENCE_SECONDS / 4
            scripts.mark_batch_retry(store, batch_id=id, patience=millis(_RETRY_PATIENCE_SECONDS))

    yield go_on
    scripts.mark_batch_retry(store, batch_id=id, patience=None)  # After an error, a sweep does this.


def _stored(store: Store, fields: dict[str, str]) -> StoredBatch:
    record, found = BatchRecord.model_validate_json(fields[field("record")]), _counts(fields)
    prefix = field("usage", "")
    usage = {name.removeprefix(prefix): float(amount) for name, amount in fields.items() if name.startswith(prefix)}
    has_ended = _is_settled(found) and int(fields[field("missing")]) <= 0
    # A worker of version 0.1 does not note the time.
    ended = int(fields.get(field("ended"), record.created)) if has_ended else None
    return StoredBatch(record, found, usage, ended, _budget(store, record.id))


def _budget(store: Store, id: str) -> dict[str, int]:
    return runs.budget_figures(store, limit("batch_budget", id))


def _decoded(stored: dict[bytes, bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in stored.items()}


def _counts(fields: dict[str, str]) -> dict[Status, int]:
    return {status: int(fields.get(field("count", status), 0)) for status in Status}


def _is_settled(counts: dict[Status, int]) -> bool:
    return not any(count for status, count in counts.items() if not status.ended)
