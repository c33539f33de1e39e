"""Reads runs, their steps and their questions, and lists them."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import from_json

from agentq.archive.rows import Selection
from agentq.core.chunks import chunks
from agentq.core.codec import Json
from agentq.errors import NotFound
from agentq.store import archived_lists, fleet, indexes, intersection, restoring, schema, scripts, weighing
from agentq.store.schema import Question, RunRecord, Status, StepRecord
from agentq.store.store import Evicted, NewerFormat, Store

_READS = 500
"""Redis serves nobody else during a script or a transaction, so one takes on only this many runs."""


def load(store: Store, id: str) -> RunRecord:
    # A colon would reach another of the run's keys.
    read = ("HGET", store.key("run", id), schema.field("record")) if ":" not in id and id.isascii() else None
    run = _record(store, found) if read and (found := store.command(*read)) else None
    if read and store.has_archive and (run is None or restoring.may_leave_soon(run)):
        run = next(iter(load_many(store, [id])), None)
    if run is None:
        raise missing(store, id)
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
    return [found for page in chunks(reads, _READS) for found in store.commands(page)]


def missing(store: Store, id: str) -> NotFound:
    """The error for a run that is not there."""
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


def budget_figures(store: Store, budget: str) -> dict[str, int]:
    """The fields `cap:`, `spent:` and `held:` of each measure, and `by:` for each who topped it up."""
    fields = store.command("HGETALL", store.key("limit", budget))
    # On Redis 7.2.0 to 7.2.4, earlier versions stored a round cap with an exponent.
    return {name.decode(): int(float(value)) for name, value in fields.items() if b":" in name}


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
    return intersection.of(store, [[name] for name in names])


def unfinished_ids(store: Store, batch: str | None = None) -> list[str]:
    """Oldest first. A run that changes from one unfinished status to another meanwhile is listed once."""
    statuses = [name for status in Status if not status.ended for name in indexes.names(status=status)]
    return intersection.of(store, [statuses, indexes.names(batch=batch)] if batch else [statuses])


def unfinished(store: Store) -> Iterator[RunRecord]:
    """Oldest first, a page at a time."""
    for page in chunks(unfinished_ids(store), _READS):
        yield from load_live(store, page)


def _record(store: Store, stored: bytes) -> RunRecord | None:
    fields = from_json(stored)
    if store.tenant not in (None, fields.get("tenant")):
        return None
    if fields["format"] > schema.FORMAT:
        raise NewerFormat(fields["format"])
    return RunRecord.model_validate(fields)
