"""Packs new runs for Redis, and stores them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pydantic_core import to_json

from agentq.core.codec import Json
from agentq.core.secrets import NONE, Secrets
from agentq.errors import Conflict, Unavailable
from agentq.llm.messages import Message
from agentq.store import histories, restoring, schema, scripts, sealing
from agentq.store.schema import RunRecord
from agentq.store.store import Store
from agentq.store.texts import Packer

Busy = scripts.Busy

# Redis serves nobody else while a script runs, so one call takes on only this much.
_CHUNK = 100
_CHUNK_BYTES = 1_000_000
_REFUSALS = {
    "other_input": "This key already names the run {id}, which has another input. Use a new key.",
    "other_inputs": "This key already names the batch {id}, which has other inputs. Use a new key.",
    "thread_busy": "The thread {thread!r} is busy with the run {id}. Wait for it to end.",
}


class ThreadBusy(Conflict):
    """The refusal that `if_busy="reject"` asks for."""


class KeyReused(Conflict):
    """The idempotency key was first given with another input."""


@dataclass
class Submission:
    run: RunRecord
    input: Json
    targets: list[dict[str, Json]] = field(default_factory=list)
    """Who is told when it ends: a webhook, or Celery's result backend."""
    busy: Busy = "queue"
    budget: Mapping[str, int] | None = None
    batch_budget: Mapping[str, int] | None = None
    start_after: int | None = None
    deadline_after: int | None = None
    cursor: Json = None
    """Where a fork starts. Its history has been copied already."""
    input_notes: Json = None
    """What the input's JSON leaves out. See `codec.Stored`."""
    opening: Message | None = None
    """What its thread is given if it is interrupted before it has added anything."""
    secrets: Secrets = field(default_factory=lambda: NONE)


def submit(store: Store, new: Submission) -> tuple[str, bool]:
    """Gives the run's id, and whether this call created it."""
    return submit_all(store, [new])


def submit_all(
    store: Store, submissions: Sequence[Submission], on_progress: Callable[[int], object] | None = None
) -> tuple[str, bool]:
    """Stores them in order, many to a round trip. Gives what `submit` would for the last."""
    chunk: list[scripts.NewRun] = []
    texts: dict[str, str] = {}
    size = 0
    for count, new in enumerate(submissions, 1):
        pack = Packer()
        chunk.append(_for_lua(new, pack))
        if new.run.batch:
            chunk[-1]["batch_size"] = len(submissions)
        if sealed := sealing.seal(store.settings, new.secrets):
            chunk[-1]["secrets"] = sealed
            size += len(sealed)
        texts |= pack.texts
        size += len(chunk[-1]["input"]) + len(chunk[-1].get("input_notes", "")) + sum(map(len, pack.texts.values()))
        if count == len(submissions) or len(chunk) == _CHUNK or size > _CHUNK_BYTES:
            last = _store_chunk(store, chunk, texts, new.run)
            if last.outcome == "thread_full":
                raise histories.full_thread(new.run.thread)
            if last.outcome == "thread_evicted":
                raise histories.evicted_thread(store, new.run.space, new.run.thread)
            if last.outcome in _REFUSALS:
                refusal = ThreadBusy if last.outcome == "thread_busy" else KeyReused
                raise refusal(_REFUSALS[last.outcome].format(id=last.id, thread=new.run.thread))
            chunk, texts, size = [], {}, 0
            if on_progress:
                on_progress(count)
    return last.id, last.outcome == "created"


def _store_chunk(
    store: Store, chunk: Sequence[scripts.NewRun], texts: Mapping[str, str], last: RunRecord
) -> scripts.Submitted:
    """Brings back from the archive what it needs: the thread, or whatever these were first submitted as."""
    outage = None
    if last.in_thread:
        try:
            restoring.thread(store, last.space)
        except Unavailable as error:  # A repeated submit does not need its thread.
            outage = error
    answer = scripts.submit(store, submissions=chunk, texts=texts)
    while answer.outcome == "thread_deleting":  # The call has finished that.
        answer = scripts.submit(store, submissions=chunk, texts=texts)
    if outage and answer.outcome == "thread_evicted":
        raise outage
    if answer.outcome not in ("archived", "archived_batch"):
        return answer
    if not store.has_archive:
        raise restoring.unreachable(f"This was submitted before, and {answer.id}")
    if answer.outcome == "archived":
        restoring.runs(store, [answer.id])
    else:
        restoring.batch(store, answer.id)
    again = scripts.submit(store, submissions=chunk, texts=texts)
    if again.outcome == answer.outcome:
        raise Conflict(f"This was submitted before, as {answer.id}, and the archive has lost it. Use a new key.")
    return again


def _for_lua(new: Submission, pack: Packer) -> scripts.NewRun:
    targets = [to_json(target).decode() for target in new.targets]
    # A run cannot read the files of one that is behind it, so a steer with files takes a turn of its own.
    new.run.steer = new.busy == "steer" and bool(new.opening) and not new.run.files
    if schema.FAILS_WHEN_SPENT in {**(new.budget or {}), **(new.batch_budget or {})}:
        new.run.format = max(new.run.format, schema.FORMAT_2)  # Version 0.1 would have it wait.
    packed = scripts.NewRun(run=new.run.for_lua(), input=pack(new.input), targets=targets, busy=new.busy, texts=[])
    if new.input_notes:
        packed["input_notes"] = pack(new.input_notes)
    if new.opening:
        packed["opening"] = pack([new.opening.model_dump(mode="json", exclude_none=True)])
    if new.budget:
        packed["budget"] = new.budget
    if new.batch_budget:
        packed["batch_budget"] = new.batch_budget
    if new.start_after is not None:
        packed["start_after"] = new.start_after
    if new.deadline_after is not None:
        packed["deadline_after"] = new.deadline_after
    if new.cursor:
        packed["cursor"] = pack(new.cursor)
    packed["texts"] = list(pack.texts)
    return packed
