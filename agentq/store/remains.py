"""Finds what Redis has of a tenant besides its runs, so that an erasure leaves none of it."""

from collections.abc import Sequence

from pydantic_core import from_json

from agentq.archive.rows import GroupKind
from agentq.core.codec import digest
from agentq.store import indexes, schema
from agentq.store.schema import RunRecord, field, index
from agentq.store.store import Store

# Celery's result backend names its keys itself, outside the namespace.
_CELERY_RESULT = "celery-task-meta-%s"


def has_been_archived(store: Store) -> bool:
    return bool(store.command("EXISTS", store.key("archiving"), store.key("archived_threads")))


def groups_of(store: Store, tenant: str) -> set[tuple[GroupKind, str]]:
    """Its threads and batches, which may have outlived their runs."""
    lists: dict[GroupKind, str] = {
        "thread": index("tenant_threads", digest(tenant, size=16)),
        "batch": index("batches", *indexes.names(tenant=tenant)),
    }
    return {
        (kind, id.decode())
        for kind, name in lists.items()
        for page in store.scan("ZSCAN", store.key("index", name), 1000)
        for id, _ in page
    }


def celery_results(store: Store, runs: Sequence[RunRecord]) -> list[str]:
    """The keys under which Celery may keep these runs' outputs, for the tasks that submitted them."""
    reads = [("HGET", store.key("run", run.id), field("target", n + 1)) for run in runs for n in range(run.targets)]
    targets = [from_json(target) for target in store.commands(reads) if target]
    ids = {target["id"] for target in targets if target["kind"] == "celery"}
    return [_CELERY_RESULT % id for id in ids | {run.id for run in runs if run.targets and run.repeatable}]


def forget_archived_group(store: Store, kind: GroupKind, id: str) -> None:
    if kind == "thread":
        store.command("SREM", store.key("archived_threads"), id)
    else:
        store.command("DEL", store.key("archived_batch", id))


def remove_tenant_keys(store: Store, tenant: str) -> int:
    """Gives how many entries its long-term memory had."""
    name = digest(tenant, size=16)
    keys = [store.key("named", template % name) for template in schema.TENANT_KEYS]
    count: int = store.command("HLEN", store.key("memory", name))
    store.command("DEL", *keys)
    return count
