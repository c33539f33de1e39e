"""Reads a batch: its counts by status, and its runs in the order they ended."""

from agentq.errors import NotFound
from agentq.store.schema import Status, field
from agentq.store.store import Store

PAGE = 200


def counts(store: Store, id: str) -> dict[Status, int]:
    found = ":" not in id and id.isascii() and store.command("HGETALL", store.key("batch", id))
    if not found:
        raise NotFound(f"No batch has the id {id[:130]!r}. It may have expired.")
    return {status: int(found.get(field("count", status).encode(), 0)) for status in Status}


def ended(store: Store, id: str, start: int) -> list[str]:
    """A page of run ids. A run that was retried is listed each time it ends."""
    return [run.decode() for run in store.command("LRANGE", store.key("batch_ended", id), start, start + PAGE - 1)]
