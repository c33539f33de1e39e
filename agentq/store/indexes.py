"""The names of the indexes that runs are listed by. Users' text enters a key only as a digest."""

from collections.abc import Mapping

from agentq.core.codec import digest
from agentq.store.schema import index

ALL = index("all")


def thread_space(tenant: str | None, thread: str) -> str:
    return f"thread.{digest(tenant, thread, size=16)}"


def names(
    *,
    agent: str | None = None,
    status: str | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    metadata: Mapping[str, str] = {},
    batch: str | None = None,
    parent: str | None = None,
) -> list[str]:
    values = {
        "agent": agent,
        "status": status,
        "tenant": None if tenant is None else digest(tenant, size=16),
        "thread": None if thread is None else thread_space(tenant, thread),
        "batch": batch,
        "parent": parent,
    }
    pairs = [index("metadata", digest(name, value)) for name, value in metadata.items()]
    return [index(kind, value) for kind, value in values.items() if value is not None] + pairs
