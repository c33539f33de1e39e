"""Reads long journals. A node is entered again after each wait, so a worker keeps what it read and adds the rest."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from agentq.store import scripts
from agentq.store.schema import StepRecord, field
from agentq.store.store import Store

_CACHE_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class _Kept:
    token: str
    """That of the claim at which it was read."""
    entries: list[str]
    """From slot 1 on."""

    def size(self) -> int:
        return sum(map(len, self.entries)) + 1


_cache: LRUCache[tuple[str, str], _Kept] = LRUCache(_CACHE_BYTES, getsizeof=_Kept.size)
_cache_lock = threading.Lock()


def labels(store: Store, run: str, step: StepRecord, most: int) -> dict[int, str]:
    """What a step asked for in each of its first slots."""
    slots = range(1, min(step.slots, most + 1))
    names = [field("slot", step.id, slot) for slot in slots]
    entries = store.command("HMGET", store.key("run", run), *names) if names else []
    return {slot: entry.split(b'"', 2)[1].decode() for slot, entry in zip(slots, entries, strict=True) if entry}


def whole(store: Store, found: scripts.Found) -> list[str] | None:
    """A claimed step's journal, with a document for each slot. None if the claim no longer counts."""
    run, step, token = found.run, found.step, found.step.token or ""
    if len(found.journal) == step.slots:
        return found.journal
    with _cache_lock:
        kept = _cache.pop((run.id, step.id), _Kept("", []))
    entries, since = kept.entries, kept.token
    while True:
        page = scripts.read_journal(
            store, run_id=run.id, step_id=step.id, token=token, since=since, start=len(entries) + 1
        )
        if page is None:
            return None
        entries[page.start - 1 :], since = page.entries, token
        if len(entries) + 1 >= step.slots or not page.entries:
            break
    # A dispatcher uses its slots again, and an empty slot may be filled later.
    kept = _Kept(token, entries[: entries.index("null") if "null" in entries else None])
    if step.kind != "dispatch" and kept.size() <= _CACHE_BYTES:
        with _cache_lock:
            _cache[run.id, step.id] = kept
    return [page.first, *entries]
