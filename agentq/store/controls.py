"""What a client does to a stored run: answer, cancel, pause, retry, top up and delete it."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence

from agentq.core.chunks import chunks
from agentq.core.codec import Json, digest
from agentq.core.secrets import NONE, Secrets
from agentq.errors import Conflict, NotFound
from agentq.store import indexes, restoring, runs, scripts, sealing
from agentq.store.schema import RunRecord, Status
from agentq.store.store import Evicted, Store
from agentq.store.texts import Packer

_CHUNK = 100
"""Redis serves nobody else while a script runs, so one call cancels only this many."""
_HOOK_SECONDS = 5


def answer(store: Store, run: str, id: str, value: Json, decision: str = "answered", by: str | None = None) -> None:
    """Giving the same answer again does nothing. Any other late answer is a conflict."""
    pack = Packer()
    outcome = scripts.answer(
        store, run_id=run, id=id, value=pack(value), digest=digest(value), texts=pack.texts, decision=decision, by=by
    )
    if outcome == "unknown":
        raise NotFound(f"The run {run} never asked for {id[:130]!r}. Its pending items have the ids that it takes.")
    if outcome == "closed":
        raise Conflict(f"{id!r} is no longer pending: it got another answer, it timed out, or its run ended.")


def cancel(store: Store, id: str, reason: str, by: str | None = None) -> Status:
    if status := scripts.cancel(store, run_ids=[id], reason=reason, by=by).get(id):
        return status
    return runs.load(store, id).status  # It may be archived.


def cancel_all(store: Store, ids: Sequence[str], reason: str, by: str | None = None) -> int:
    """Gives how many of them are now cancelled."""
    ended = (scripts.cancel(store, run_ids=chunk, reason=reason, by=by) for chunk in chunks(ids, _CHUNK))
    return sum(status is Status.CANCELLED for statuses in ended for status in statuses.values())


def pause(store: Store, id: str, by: str | None) -> None:
    outcome = scripts.pause(store, run_id=id, by=by)
    if outcome == "unknown":
        raise runs.missing(store, id)
    if outcome == "ended":
        raise Conflict(f"The run {id} has ended, so there is nothing to pause.")


def resume(store: Store, id: str, by: str | None) -> None:
    scripts.resume(store, run_id=id, by=by)


def retry(store: Store, id: str, max_steps: int | None, secrets: Secrets = NONE, by: str | None = None) -> None:
    if store.has_archive:
        _restore_for_retry(store, runs.load(store, id))
    outcome = scripts.retry(store, run_id=id, max_steps=max_steps, sealed=sealing.seal(store.settings, secrets), by=by)
    if outcome == "unknown":
        raise runs.missing(store, id)
    if outcome == "evicted":
        raise Evicted(f"A part of the run {id}", "It cannot be retried: submit its input again.")
    refusals = {
        "not_failed": "only a failed run can be retried",
        "child": "it is a child run, and its parent has been told that it failed",
        "thread_moved": "its thread has gone on without it. Submit its input again",
    }
    if outcome in refusals:
        raise Conflict(f"The run {id} cannot be retried: {refusals[outcome]}.")


def _restore_for_retry(store: Store, run: RunRecord) -> None:
    """Its batch, and the child runs and steers that ended with it. A steer is retried as the run that it joined."""
    run = next(iter(runs.load_many(store, [run.joined] if run.joined else [])), run)
    family, level = [run.id, *run.steers], [run]
    while level:
        children = [step.child for owner in level for step in runs.steps(store, owner.id) if step.child]
        family, level = family + children, runs.load_many(store, children)
    restoring.runs(store, family)  # In a large tree, the first may be about to leave again.
    if run.batch:
        restoring.batch(store, run.batch)


def top_up(
    store: Store,
    budgets: Sequence[str],
    amounts: Mapping[str, int],
    run: str | None = None,
    by: str | None = None,
    id: str | None = None,
) -> None:
    """One that has the same `id` as the budget's last does nothing."""
    if not scripts.top_up(store, budgets=budgets, amounts=amounts, id=id or uuid.uuid4().hex, run_id=run, by=by):
        raise Conflict("There is no budget with a cap in that measure to raise. Top up what the budget limits.")


def delete(store: Store, id: str) -> None:
    outcome = _after_end_hooks(lambda: scripts.delete_run(store, run_id=id), f"The run {id}")
    if outcome == "unfinished":
        raise Conflict(f"The run {id} has not ended. Cancel it first.")
    if outcome == "child":
        raise Conflict(f"The run {id} is a child run, and its messages are stored with its parent's. Delete that.")


def delete_thread(store: Store, tenant: str | None, thread: str) -> None:
    what = f"The thread {thread!r}"
    if not _after_end_hooks(lambda: scripts.delete_thread(store, space=indexes.thread_space(tenant, thread)), what):
        raise Conflict(f"The thread {thread!r} has a run that has not ended. Cancel it first.")


def _after_end_hooks(delete: Callable[[], object], what: str) -> object:
    """A run is often deleted right after its end, when its hooks need only a moment more."""
    give_up = time.monotonic() + _HOOK_SECONDS
    while (outcome := delete()) == "ending":
        if time.monotonic() > give_up:
            raise Conflict(f"{what} has an on_end hook that has not finished. Delete it once a worker has run that.")
        time.sleep(0.05)
    return outcome
