"""Finds a run or a batch by the start of an id that agentq made. An id that a user chose is always shown whole."""

import re
from collections.abc import Iterator
from typing import Literal

from agentq import archive
from agentq.store import indexes, schema
from agentq.store.store import Store

Kind = Literal["run", "batch"]

_LENGTH, _SHOWN, _LEAST = 32, 12, 8
_AT_ONCE = 5000


def short(id: str) -> str:
    return id[:_SHOWN] if re.fullmatch(f"[0-9a-f]{{{_LENGTH}}}", id) else id


def completed(store: Store, kind: Kind, start: str) -> list[str]:
    """The ids that begin so, in Redis or else in the archive. They are of the store's tenant, if it has one."""
    if not re.fullmatch(f"[0-9a-f]{{{_LEAST},{_LENGTH - 1}}}", start):
        return []
    if (found := sorted(set(_listed(store, kind, start)))) or not store.has_archive:
        return found
    with store.archive.transaction("read") as transaction:
        first, last = start.ljust(_LENGTH, "0"), start.ljust(_LENGTH, "f")
        return archive.reading.ids_between(transaction, kind, first, last, store.tenant)


def _listed(store: Store, kind: Kind, start: str) -> Iterator[str]:
    (name,) = indexes.names(tenant=store.tenant) or [indexes.ALL]
    key = store.key("index", name if kind == "run" else schema.index("batches", name))
    return (id.decode() for page in store.scan("ZSCAN", key, _AT_ONCE, f"{start}*") for id, _ in page)
