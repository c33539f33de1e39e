"""What clients read and change of a run."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json, to_json

from agentq.core.codec import Json, digest
from agentq.errors import Conflict, NotFound
from agentq.store import indexes, keys
from agentq.store.records import Question, RunRecord, Status, StepRecord
from agentq.store.store import NewerFormat, Store
from agentq.store.texts import Packer

Busy = Literal["queue", "reject", "interrupt"]

# Redis serves nobody else while a script runs, so one call takes on only this much.
_CHUNK = 100
_CHUNK_BYTES = 1_000_000
_REFUSALS = {
    "other_input": "This key already names the run {id}, which has another input. Use a new key.",
    "other_inputs": "This key already names the batch {id}, which has other inputs. Use a new key.",
    "thread_busy": "The thread {thread!r} is busy with the run {id}. Wait for it to end.",
}


@dataclass
class Submission:
    run: RunRecord
    input: Json
    targets: list[dict[str, Any]] = field(default_factory=list)
    """Who is told when it ends: a webhook, or Celery's result backend."""
    busy: Busy = "queue"
    budget: Mapping[str, int] | None = None
    batch_budget: Mapping[str, int] | None = None
    start_after: int | None = None
    deadline_after: int | None = None
    fork: tuple[str, Json] | None = None
    """The space to copy, and the cursor to start from."""


def submit(store: Store, new: Submission) -> tuple[str, bool]:
    """Gives the run's id, and whether this call created it."""
    return submit_all(store, [new])


def submit_all(
    store: Store, submissions: Sequence[Submission], on_progress: Callable[[int], object] | None = None
) -> tuple[str, bool]:
    """Stores them in order, many to a round trip. Gives what `submit` would for the last."""
    chunk: list[dict[str, Any]] = []
    texts: dict[str, str] = {}
    size = 0
    for count, new in enumerate(submissions, 1):
        pack = Packer()
        chunk.append(_for_lua(new, pack))
        texts |= pack.texts
        size += len(chunk[-1]["input"]) + sum(map(len, pack.texts.values()))
        if count == len(submissions) or len(chunk) == _CHUNK or size > _CHUNK_BYTES:
            answer = store.transition("submit", texts, submissions=chunk)
            if "refused" in answer:
                raise Conflict(_REFUSALS[answer["refused"]].format(id=answer["id"], thread=new.run.thread))
            chunk, texts, size = [], {}, 0
            if on_progress:
                on_progress(count)
    return answer["id"], answer.get("created", False)


def _for_lua(new: Submission, pack: Packer) -> dict[str, Any]:
    fields = {
        "run": new.run.for_lua(),
        "input": pack(new.input),
        "targets": [to_json(target).decode() for target in new.targets],
        "busy": new.busy,
        "budget": new.budget,
        "batch_budget": new.batch_budget,
        "start_after": new.start_after,
        "deadline_after": new.deadline_after,
        "fork": new.fork and {"space": new.fork[0], "cursor": pack(new.fork[1])},
    }
    return {name: value for name, value in fields.items() if value is not None} | {"texts": list(pack.texts)}


def load(store: Store, id: str) -> RunRecord:
    # A colon would reach another of the run's keys.
    found = ":" not in id and id.isascii() and store.command("HGET", store.key("run", id), "record")
    if not found:
        raise missing(id)
    return _record(found)


def load_many(store: Store, ids: Sequence[str]) -> list[RunRecord]:
    """Leaves out the runs that no longer exist."""
    return [_record(found) for found in store.commands(("HGET", store.key("run", id), "record") for id in ids) if found]


def missing(id: str) -> NotFound:
    return NotFound(f"No run has the id {id[:130]!r}. It may have expired, or be in another namespace.")


def document(store: Store, run: RunRecord, name: str) -> Json:
    """The run's `input` or `output`, a step's `input:<id>`, or a `checkpoint:<id>`. None where there is none."""
    found = store.command("HGET", store.key("run", run.id), name)
    return found and store.unpack(run.space, [found.decode()])[0]


def steps(store: Store, id: str) -> list[StepRecord]:
    """The steps that the run still owes, in the order they were made."""
    found = map(StepRecord.model_validate_json, store.command("HVALS", store.key("steps", id)))
    return sorted(found, key=lambda step: [part.zfill(9) for part in step.id.split(".")])


def open_steps(store: Store, run: RunRecord) -> Iterator[tuple[RunRecord, StepRecord]]:
    """The steps that the run and the child runs that it waits for still owe."""
    for step in steps(store, run.id):
        yield run, step
        for child in load_many(store, [step.child]) if step.child and step.state == "blocked" else ():
            yield from open_steps(store, child)


def questions(store: Store, run: RunRecord) -> list[tuple[StepRecord, Question]]:
    """What the run and its child runs wait for a person to answer."""
    return [
        (step, Question.model_validate(asked | {"id": step.ask}))
        for owner, step in open_steps(store, run)
        if step.ask and step.state == "waiting" and (asked := document(store, owner, f"input:{step.id}"))
    ]


def top(store: Store, run: RunRecord) -> RunRecord:
    return top(store, load(store, run.parent)) if run.parent else run


def answer(store: Store, run: str, id: str, value: Json) -> None:
    """Giving the same answer again does nothing. Any other late answer is a conflict."""
    pack = Packer()
    outcome = store.transition("answer", pack.texts, run=run, id=id, answer=pack(value), digest=digest(value))
    if outcome == "unknown":
        raise NotFound(f"The run {run} never asked for {id[:130]!r}. Its pending items have the ids that it takes.")
    if outcome == "closed" and store.command("HGET", store.key("run", run), f"answered:{id}") != digest(value).encode():
        raise Conflict(f"{id!r} is no longer pending: it got another answer, it timed out, or its run ended.")


def cancel(store: Store, id: str, reason: str) -> Status:
    if status := store.transition("cancel", runs=[id], reason=reason)[0]:
        return Status(status)
    raise missing(id)


def cancel_all(store: Store, ids: Sequence[str], reason: str) -> int:
    """Gives how many of them are now cancelled."""
    chunks = (ids[start : start + _CHUNK] for start in range(0, len(ids), _CHUNK))
    return sum(store.transition("cancel", runs=chunk, reason=reason).count(Status.CANCELLED) for chunk in chunks)


def retry(store: Store, id: str, max_steps: int | None) -> None:
    outcome = store.transition("retry", run=id, max_steps=max_steps)
    if outcome == "unknown":
        raise missing(id)
    refusals = {
        "not_failed": "only a failed run can be retried",
        "child": "it is a child run, and its parent has been told that it failed",
        "thread_moved": "its thread has gone on without it. Submit its input again",
    }
    if outcome in refusals:
        raise Conflict(f"The run {id} cannot be retried: {refusals[outcome]}.")


def top_up(store: Store, budgets: Sequence[str], amounts: Mapping[str, int]) -> None:
    if not store.transition("top_up", budgets=budgets, amounts=amounts, id=uuid.uuid4().hex):
        raise Conflict("There is no budget with a cap in that measure to raise. Top up what the budget limits.")


def budget_figures(store: Store, budget: str) -> dict[str, int]:
    """The fields `cap:`, `spent:` and `held:` of each measure."""
    fields = store.command("HGETALL", store.key("limit", budget))
    return {name.decode(): int(value) for name, value in fields.items() if b":" in name}


def delete(store: Store, id: str) -> None:
    outcome = store.transition("delete", run=id)
    if outcome == "unfinished":
        raise Conflict(f"The run {id} has not ended. Cancel it first.")
    if outcome == "child":
        raise Conflict(f"The run {id} is a child run, and its messages are stored with its parent's. Delete that.")


def delete_thread(store: Store, tenant: str | None, thread: str) -> None:
    space = indexes.thread_space(tenant, thread)
    if store.transition("delete", thread=space, index=f"thread:{space}") == "unfinished":
        raise Conflict(f"The thread {thread!r} has a run that has not ended. Cancel it first.")


def page(store: Store, names: Sequence[str], limit: int, before: str | None) -> tuple[list[RunRecord], str | None]:
    """The newest runs in all of these indexes, and the cursor of the next page."""
    records: list[RunRecord] = []
    while True:
        found = store.transition("list_runs", indexes=names or [indexes.ALL], limit=limit - len(records), before=before)
        records += map(RunRecord.model_validate, found["records"])
        before = found.get("next")
        if before is None or len(records) == limit:
            return records, before


def ids(store: Store, names: Sequence[str]) -> list[str]:
    """Every run in all of these indexes, oldest first."""
    return [id.decode() for id in store.command("ZINTER", len(names), *(store.key("index", name) for name in names))]


def unfinished_ids(store: Store, batch: str | None = None) -> list[str]:
    """Oldest first. It is one read, so a run that changes its status meanwhile is neither missed nor listed twice."""
    each_status = (indexes.names(status=status, batch=batch) for status in Status if not status.ended)
    found = store.commands(
        ("ZINTER", len(names), *(store.key("index", name) for name in names), "WITHSCORES") for names in each_status
    )
    places = {id.decode(): float(score) for flat in found for id, score in zip(flat[::2], flat[1::2], strict=True)}
    return sorted(places, key=places.__getitem__)


def _record(stored: bytes) -> RunRecord:
    fields = from_json(stored)
    if fields["format"] > keys.FORMAT:
        raise NewerFormat(fields["format"])
    return RunRecord.model_validate(fields)
