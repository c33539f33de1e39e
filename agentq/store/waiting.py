"""Finds runs by what they wait for. `lua/lib/wait_index.lua` keeps the indexes."""

from collections.abc import Sequence

from pydantic_core import from_json

from agentq.core.chunks import chunks
from agentq.store import fleet, indexes, runs, schema, scripts
from agentq.store.schema import RunRecord
from agentq.store.store import Store

WAITS = (
    "person", "held", "paused", "budget", "callback", "task", "child_run", "sleep", "start_time", "retry",
    "rate_limit", "model_pause", "tool_cap", "tenant_cap", "tool_server", "message_batch", "suspect",
)  # fmt: skip
"""The codes of `step_waiting` that runs are listed by, with `held` for `misfit`."""

_AT_ONCE = 200


def page(
    store: Store, code: str, tenant: str | None, names: Sequence[str], limit: int, before: str | None, least: int
) -> tuple[list[RunRecord], str | None]:
    """As `runs.live_page`, for a tenant's runs or all that wait for this. No archived run waits."""
    index = schema.index("waiting", code, *indexes.names(tenant=tenant) or [indexes.ALL])
    records: list[RunRecord] = []
    while True:
        wanted = min(limit - len(records), _AT_ONCE)
        found = scripts.list_waiting(
            store, index=index, code=code, indexes=names, limit=wanted, before=before, least=least
        )
        records += found.runs
        before = None if found.next is None else str(found.next)
        if before is not None and found.is_stale:
            scripts.unlist_waits(store, index=index, code=code, before=before)
        elif before is None or len(records) == limit:
            return records, before


def catch_up(store: Store) -> None:
    """Lists the waits that version 0.1 began. It reads every unfinished run, if such a worker may have been up."""
    mark = store.key("clock"), schema.field("waits_listed")
    has_old_worker = any(worker.format < schema.FORMAT_2 for worker in fleet.workers(store))
    if has_old_worker:
        store.command("HDEL", *mark)
    elif store.command("HEXISTS", *mark):
        return
    for ids in chunks(runs.unfinished_ids(store), _AT_ONCE):
        _list_steps(store, ids)
    if not has_old_worker:
        store.command("HSET", *mark, 1)


def _list_steps(store: Store, ids: Sequence[str]) -> None:
    stored = store.commands(("HVALS", store.key("steps", id)) for id in ids)
    unlisted = [
        f"{id} {step['id']}"
        for id, steps in zip(ids, stored, strict=True)
        for step in map(from_json, steps)
        if "reason" in step and "listed" not in step and step.get("wait_code") not in ("worker", "batch_window")
    ]
    for addresses in chunks(unlisted, _AT_ONCE):
        scripts.list_waits(store, addresses=addresses)
