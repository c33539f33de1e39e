"""What clients read and change of a run."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from agentq.archive.rows import Selection
from agentq.core.codec import Json, digest
from agentq.core.secrets import NONE, Secrets
from agentq.errors import Conflict, NotFound, Unavailable
from agentq.llm.messages import Message
from agentq.store import archived_lists, fleet, histories, indexes, restoring, schema, scripts, sealing, weighing
from agentq.store.schema import Question, RunRecord, Status, StepRecord
from agentq.store.store import Evicted, NewerFormat, Store
from agentq.store.texts import Packer

Busy = scripts.Busy

# Redis serves nobody else while a script runs, so one call takes on only this much.
_CHUNK = 100
_CHUNK_BYTES = 1_000_000
_READS = 500
_HOOK_SECONDS = 5
_REFUSALS = {
    "other_input": "This key already names the run {id}, which has another input. Use a new key.",
    "other_inputs": "This key already names the batch {id}, which has other inputs. Use a new key.",
    "thread_busy": "The thread {thread!r} is busy with the run {id}. Wait for it to end.",
}


class ThreadBusy(Conflict):
    """The refusal that `if_busy="reject"` asks for."""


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
                refusal = ThreadBusy if last.outcome == "thread_busy" else Conflict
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


def load(store: Store, id: str) -> RunRecord:
    # A colon would reach another of the run's keys.
    read = ("HGET", store.key("run", id), schema.field("record")) if ":" not in id and id.isascii() else None
    run = _record(store, found) if read and (found := store.command(*read)) else None
    if read and store.has_archive and (run is None or restoring.may_leave_soon(run)):
        run = next(iter(load_many(store, [id])), None)
    if run is None:
        raise _missing(store, id)
    return run


def load_many(store: Store, ids: Sequence[str]) -> list[RunRecord]:
    """Leaves out the runs that no longer exist. Those that are only in the archive are brought back."""
    restoring.runs(store, ids)
    return load_live(store, ids)


def load_live(store: Store, ids: Sequence[str]) -> list[RunRecord]:
    """Those that are in Redis."""
    reads = [("HGET", store.key("run", id), schema.field("record")) for id in ids]
    return [run for found in _read_all(store, reads) if found and (run := _record(store, found))]


def _read_all(store: Store, reads: Sequence[Sequence[str]]) -> list[Any]:
    """Redis serves nobody else during a transaction either."""
    return [found for start in range(0, len(reads), _READS) for found in store.commands(reads[start : start + _READS])]


def _missing(store: Store, id: str) -> NotFound:
    # A run stays listed until a sweep after its expiry, and no sweep is behind while nothing listed has expired.
    (index,) = indexes.names(tenant=store.tenant) or [indexes.ALL]
    listed, overdue = store.commands(
        [
            ("ZSCORE", store.key("index", index), id.encode(errors="replace")),
            ("ZCOUNT", store.key("expiring"), "-inf", fleet.now(store)),
        ]
    )
    if listed is not None and not overdue:
        return Evicted(f"The run {id}")
    hint = " Runs are archived there: set archive_url to read those." if is_archive_missing(store) else ""
    return NotFound(f"No run has the id {id[:130]!r}. It may have expired, or be in another namespace.{hint}")


def is_archive_missing(store: Store) -> bool:
    """Whether the workers have an archive, and this process has not been told where."""
    return not store.has_archive and bool(store.command("EXISTS", store.key("archiving")))


def check_has_events(store: Store, run: RunRecord) -> None:
    """A run that has ended always has some."""
    if not store.command("EXISTS", store.key("events", run.id)):
        load(store, run.id)  # It may have expired meanwhile.
        raise Evicted(f"The list of the events of the run {run.id}")


def document(store: Store, run: RunRecord, name: str) -> Json:
    """The run's `input` or `output`, a step's `input:<id>`, or a `checkpoint:<id>`. None where there is none."""
    weighing.before_reading(lambda: store.command("HSTRLEN", store.key("run", run.id), name))
    found = store.command("HGET", store.key("run", run.id), name)
    return found and store.unpack(run.space, [found.decode()])[0]


def steps(store: Store, id: str) -> list[StepRecord]:
    """The steps that the run has not finished, in the order they were made."""
    return _in_order(store.command("HVALS", store.key("steps", id)))


def _in_order(stored: Sequence[bytes]) -> list[StepRecord]:
    found = map(StepRecord.model_validate_json, stored)
    return sorted(found, key=lambda step: [part.zfill(9) for part in step.id.split(".")])


def open_steps(store: Store, run: RunRecord) -> Iterator[tuple[RunRecord, StepRecord]]:
    """The steps that the run and the child runs that it waits for have not finished. A child's follow its step."""
    family: dict[str, list[tuple[RunRecord, StepRecord]]] = {}
    level = [run]
    while level:
        stored = _read_all(store, [("HVALS", store.key("steps", owner.id)) for owner in level])
        for owner, found in zip(level, stored, strict=True):
            family[owner.id] = [(owner, step) for step in _in_order(found)]
        waiting = (step for owner in level for _, step in family[owner.id] if step.state == "blocked")
        level = load_many(store, [step.child for step in waiting if step.child])
    ahead = family[run.id][::-1]
    while ahead:
        owner, step = ahead.pop()
        yield owner, step
        ahead += family.get(step.child or "", [])[::-1]


def questions(store: Store, run: RunRecord) -> list[tuple[StepRecord, Question]]:
    """What the run and its child runs wait for a person to answer."""
    asking = [(owner.id, step) for owner, step in open_steps(store, run) if step.ask and step.state == "waiting"]
    return _asked(store, run.space, asking)


def question(store: Store, top: RunRecord, id: str) -> Question | None:
    """The question with this id in a run's tree, if it is pending."""
    if address := store.command("HGET", store.key("run", top.id), schema.field("ask", id)):
        owner, step_id = address.decode().split()
        found = store.command("HGET", store.key("steps", owner), step_id)
        if found and (step := StepRecord.model_validate_json(found)).ask == id and step.state == "waiting":
            return next((asked for _, asked in _asked(store, top.space, [(owner, step)])), None)
    return None


def _asked(store: Store, space: str, asking: Sequence[tuple[str, StepRecord]]) -> list[tuple[StepRecord, Question]]:
    """Takes each step with its run's id, and leaves out those that were answered meanwhile."""
    reads = [("HGET", store.key("run", id), schema.field("step_input", step.id)) for id, step in asking]
    documents = store.unpack(space, [found.decode() if found else "null" for found in _read_all(store, reads)])
    return [
        (step, Question.model_validate(asked | {"id": step.ask}))
        for (_, step), asked in zip(asking, documents, strict=True)
        if asked
    ]


def acting(store: Store, run: RunRecord) -> RunRecord:
    """The run that does this one's work: itself or, for a steer that has not ended, the one that it has joined."""
    return load(store, run.joined) if run.joined and not run.status.ended else run


def top(store: Store, run: RunRecord) -> RunRecord:
    while run.parent:
        run = load(store, run.parent)
    return run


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
    return load(store, id).status  # It may be archived.


def cancel_all(store: Store, ids: Sequence[str], reason: str, by: str | None = None) -> int:
    """Gives how many of them are now cancelled."""
    chunks = (ids[start : start + _CHUNK] for start in range(0, len(ids), _CHUNK))
    ended = (scripts.cancel(store, run_ids=chunk, reason=reason, by=by) for chunk in chunks)
    return sum(status is Status.CANCELLED for statuses in ended for status in statuses.values())


def pause(store: Store, id: str, by: str | None) -> None:
    outcome = scripts.pause(store, run_id=id, by=by)
    if outcome == "unknown":
        raise _missing(store, id)
    if outcome == "ended":
        raise Conflict(f"The run {id} has ended, so there is nothing to pause.")


def resume(store: Store, id: str, by: str | None) -> None:
    scripts.resume(store, run_id=id, by=by)


def retry(store: Store, id: str, max_steps: int | None, secrets: Secrets = NONE, by: str | None = None) -> None:
    if store.has_archive:
        _restore_for_retry(store, load(store, id))
    outcome = scripts.retry(store, run_id=id, max_steps=max_steps, sealed=sealing.seal(store.settings, secrets), by=by)
    if outcome == "unknown":
        raise _missing(store, id)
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
    run = next(iter(load_many(store, [run.joined] if run.joined else [])), run)
    family, level = [run.id, *run.steers], [run]
    while level:
        children = [step.child for owner in level for step in steps(store, owner.id) if step.child]
        family, level = family + children, load_many(store, children)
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


def budget_figures(store: Store, budget: str) -> dict[str, int]:
    """The fields `cap:`, `spent:` and `held:` of each measure, and `by:` for each who topped it up."""
    fields = store.command("HGETALL", store.key("limit", budget))
    # On Redis 7.2.0 to 7.2.4, earlier versions stored a round cap with an exponent.
    return {name.decode(): int(float(value)) for name, value in fields.items() if b":" in name}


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


def page(store: Store, names: Sequence[str], limit: int, before: str | None) -> tuple[list[RunRecord], str | None]:
    """The newest runs in all of these indexes, and the cursor of the next page."""
    records, following = live_page(store, names, limit, before)
    if not archived_lists.may_hold(store, names):
        return records, following
    return archived_lists.merge(store, Selection(names), limit, before, records, following is not None)


def live_page(
    store: Store, names: Sequence[str], limit: int, before: str | None, least: int = 0
) -> tuple[list[RunRecord], str | None]:
    """The same for those that are in Redis, down to the sequence number `least`."""
    records: list[RunRecord] = []
    while True:
        wanted = min(limit - len(records), _READS)
        found = scripts.list_runs(store, indexes=names or [indexes.ALL], limit=wanted, before=before, least=least)
        records += found.runs
        before = None if found.next is None else str(found.next)
        if before is None or len(records) == limit:
            return records, before


def ids(store: Store, names: Sequence[str]) -> list[str]:
    """Every run in all of these indexes, oldest first."""
    if not archived_lists.may_hold(store, names):
        return live_ids(store, names)
    found: list[str] = []
    before = None
    while True:
        records, before = page(store, names, _READS, before)
        found += [run.id for run in records]
        if before is None:
            return list(dict.fromkeys(found))[::-1]


def live_ids(store: Store, names: Sequence[str]) -> list[str]:
    """The same for those that are in Redis."""
    return [id.decode() for id in store.command("ZINTER", len(names), *(store.key("index", name) for name in names))]


def unfinished_ids(store: Store, batch: str | None = None) -> list[str]:
    """Oldest first. It is one read, so a run that changes its status meanwhile is neither missed nor listed twice."""
    each_status = (indexes.names(status=status, batch=batch) for status in Status if not status.ended)
    found = store.commands(
        ("ZINTER", len(names), *(store.key("index", name) for name in names), "WITHSCORES") for names in each_status
    )
    places = {id.decode(): float(score) for flat in found for id, score in zip(flat[::2], flat[1::2], strict=True)}
    return sorted(places, key=places.__getitem__)


def _record(store: Store, stored: bytes) -> RunRecord | None:
    fields = from_json(stored)
    if store.tenant not in (None, fields.get("tenant")):
        return None
    if fields["format"] > schema.FORMAT:
        raise NewerFormat(fields["format"])
    return RunRecord.model_validate(fields)
