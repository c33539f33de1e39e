"""A typed stub for each Lua script. A stub has its script's parameters, and each reply is checked against its type.

Times are milliseconds. A document is JSON from a `Packer`, and `texts` has the long strings that were taken out of it.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from agentq.core.codec import Json
from agentq.store.calling import LuaList, query, transition
from agentq.store.schema import Record, RunRecord, Status, StepRecord
from agentq.store.store import Store

Document = str
Texts = Mapping[str, str]
Amounts = Mapping[str, int]
Fields = dict[str, Json]
"""A record's `for_lua()`."""
TextPiece = tuple[str | Fields, ...]
"""The arguments of `append` in `append_text.lua`. Names would make it slower to decode."""
Owner = Literal["run", "thread", "batch"]
Busy = Literal["queue", "reject", "interrupt", "steer"]
Recorded = bool | Literal["paused"]
"""False for a commit that was refused. With "paused" it counts, and the step is to begin no more model calls."""


class NewRun(TypedDict):
    run: Fields
    input: Document
    texts: list[str]
    targets: list[str]
    busy: Busy
    input_notes: NotRequired[Document]
    opening: NotRequired[Document]
    secrets: NotRequired[str]
    budget: NotRequired[Amounts]
    batch_budget: NotRequired[Amounts]
    batch_size: NotRequired[int]
    start_after: NotRequired[int]
    deadline_after: NotRequired[int]
    cursor: NotRequired[Document]


class NewStep(TypedDict):
    step: Fields
    input: Document
    question: NotRequired[Mapping[str, str]]
    run: NotRequired[Fields]
    budget: NotRequired[Amounts]


class JournalEntry(TypedDict):
    slot: int
    asked: str
    value: Document


class PackedProgress(TypedDict):
    number: int
    head: NotRequired[str]
    format: NotRequired[int]
    events: list[dict[str, str]]
    history: dict[str, str]
    entries: list[JournalEntry]
    bills: list[Fields]
    open_bill: NotRequired[Fields]
    counts: Amounts


class Commit(TypedDict):
    """A commit whose token no longer counts is refused, and changes nothing."""

    run: str
    step: str
    token: str
    progress: NotRequired[PackedProgress]


class KeyPart(TypedDict):
    """Some entries of one key, which is named without its namespace."""

    key: str
    type: str
    items: list[list[str]]


class Wait(TypedDict):
    timeout: int
    code: str
    reason: str


class Joining(TypedDict):
    call: str
    bytes: int
    group: str
    batch: str
    window: int


class BatchedResult(TypedDict):
    id: str
    texts: list[str]
    outcome: NotRequired[Document]
    bill: NotRequired[Fields]


class TakenBatch(Record):
    id: str
    agent: str
    record: str
    now: int
    prices: str | None = None


class ListedCall(Record):
    id: str
    run: str
    step: str
    standing: Literal["awaited", "stopped", "unwanted"]
    """One that is stopped is wanted if its run is retried."""


class CallPage(Record):
    calls: LuaList[ListedCall]
    next: str


class Deferred(Record):
    state: Literal["waiting", "settled"]
    document: Document = "null"


class Submitted(Record):
    outcome: Literal[
        "created", "known", "other_input", "other_inputs", "archived", "archived_batch",
        "thread_busy", "thread_deleting", "thread_evicted", "thread_full",
    ]  # fmt: skip
    id: str
    """That of the run, or of the run or batch that stands in its way."""


class Found(Record):
    run: RunRecord
    step: StepRecord
    input: Document = "null"
    run_input: Document = "null"
    input_notes: Document = "null"
    secrets: str | None = None
    journal: LuaList[Document]
    paused: int
    """For how long the run's model is still backing off."""
    prices: str | None = None


class Appended(Record):
    declined: LuaList[str]
    """The tokens of the pieces that must be committed in the ordinary way."""
    may_be_read: bool = True
    """False if text was added, and nobody follows the events of any of those runs."""


class Renewed(Record):
    void: LuaList[str]
    overdue: LuaList[str]


class Taken(Record):
    head: str | None = None
    """The head of the history, if any steer has joined it."""


class Verdict(Record):
    outcome: Literal["admitted", "refused", "budget", "spent", "model_pause", "model_down", "rate_limit"]
    delay: int = 0
    was_down: bool = False


class Swept(Record):
    more: bool
    """More may be due already."""
    was_unknown: bool
    """Redis did not list this worker, so it may have lost the worker's catalogue too."""
    at: int
    calm_until: int


class Folders(Record):
    abandoned: LuaList[str]
    more: bool


class RunPage(Record):
    runs: LuaList[RunRecord]
    next: int | None = None
    is_stale: bool = False
    """It stopped at an entry whose wait is over."""


class Period(Record):
    least: int = 0
    before: int | None = None


class ThreadState(Record):
    state: Literal["stored", "unknown", "evicted", "newer"]
    head: str | None = None
    format: int = 1
    openings: LuaList[Document] = []
    """The messages that its unfinished runs were submitted with, and have not added yet."""
    listed: bool = False


class ListedThread(Record):
    space: str
    place: int
    name: str
    tenant: str | None = None
    agent: str | None = None
    updated: int | None = None
    last_run: str | None = None
    active_run: str | None = None


class ThreadPage(Record):
    threads: LuaList[ListedThread]
    next: str | None = None


class HistoryPage(Record):
    entries: LuaList[str]
    """The newest first, each as it is stored."""
    next: str | None = None


class JournalPage(Record):
    first: Document
    """Slot 0, which may be filled after the others."""
    start: int
    entries: LuaList[Document]


# What clients do.


@transition
def submit(store: Store, *, submissions: Sequence[NewRun], texts: Texts) -> Submitted: ...


@transition
def answer(
    store: Store, *, run_id: str, id: str, value: Document, digest: str, texts: Texts, decision: str, by: str | None
) -> Literal["answered", "unknown", "closed"]: ...


@transition
def complete(
    store: Store, *, run_id: str, step_id: str, secret: str, outcome: Document, texts: Texts, by: str | None = None
) -> Literal["completed", "other_outcome", "unknown", "timed_out", "cancelled", "ended"]: ...


@transition
def cancel(store: Store, *, run_ids: Sequence[str], reason: str, by: str | None = None) -> dict[str, Status]: ...


@transition
def retry(
    store: Store, *, run_id: str, max_steps: int | None, sealed: str | None = None, by: str | None = None
) -> Literal["retried", "unknown", "not_failed", "child", "evicted", "thread_moved"]: ...


@transition
def top_up(
    store: Store, *, budgets: Sequence[str], amounts: Amounts, id: str, run_id: str | None = None, by: str | None = None
) -> bool: ...


@transition
def pause(store: Store, *, run_id: str, by: str | None) -> Literal["paused", "unknown", "ended"]: ...


@transition
def resume(store: Store, *, run_id: str, by: str | None) -> None: ...


@transition
def restart(
    store: Store,
    *,
    run_id: str,
    step_id: str,
    cursor: Document,
    texts: Texts,
    by: str | None,
    history: Mapping[str, str],
) -> Literal["restarted", "gone", "not_held", "on_trial"]: ...


@transition
def mark_batch_retry(store: Store, *, batch_id: str, patience: int | None) -> bool: ...


@transition
def delete_run(store: Store, *, run_id: str) -> Literal["deleted", "unfinished", "child", "ending"]: ...


@transition
def delete_thread(store: Store, *, space: str) -> bool | Literal["ending"]: ...


@transition
def append_messages(
    store: Store,
    *,
    space: str,
    about: Mapping[str, str],
    entries: Sequence[Mapping[str, str]],
    places: Mapping[str, str],
    lasts: int,
    texts: Texts,
) -> Literal["appended", "known_id", "thread_busy", "thread_deleting", "thread_evicted", "thread_full"]: ...


@transition
def list_threads(store: Store, *, index: str, limit: int, before: str | None) -> ThreadPage | None: ...


@transition
def note_thread(store: Store, *, space: str, about: Mapping[str, str], places: Mapping[str, str]) -> None: ...


# What workers do.


@transition
def look(
    store: Store,
    *,
    run_id: str,
    step_id: str,
    token: str,
    worker: str,
    lease: int,
    traced: bool,
    end_hook_timeouts: Amounts | None,
) -> Found | None: ...


@transition
def claim(
    store: Store, *, run_id: str, step_id: str, token: str, worker: str, lease: int, versions: Mapping[str, str]
) -> Found | None: ...


@transition
def read_journal(
    store: Store, *, run_id: str, step_id: str, token: str, since: str, start: int
) -> JournalPage | None: ...


@transition
def renew(store: Store, *, addresses: Mapping[str, str], lease: int) -> Renewed: ...


@transition
def record(store: Store, *, commit: Commit, texts: Texts) -> Recorded: ...


@transition
def take_steers(
    store: Store,
    *,
    commit: Commit,
    texts: Texts,
    slot: int,
    asked: str,
    head: str | None,
    offers: Mapping[str, Document],
) -> Taken | None: ...


@transition
def hand_off(store: Store, *, commit: Commit, texts: Texts, to: Fields, cursor: Document) -> bool: ...


@transition
def append_text(store: Store, *, pieces: Sequence[TextPiece]) -> Appended: ...


@transition
def admit(
    store: Store,
    *,
    commit: Commit,
    texts: Texts,
    model: str,
    wants: Amounts,
    rate_costs: Mapping[str, float],
    heeds_health: bool | None = None,
) -> Verdict: ...


@transition
def mark_down(store: Store, *, model: str, length: int, again: bool, pause: bool) -> bool: ...


@transition
def mark_up(store: Store, *, model: str) -> bool: ...


@transition
def suspend(
    store: Store,
    *,
    commit: Commit,
    texts: Texts,
    children: Sequence[NewStep],
    in_sequence: bool,
    cursor: Document | None,
    visit: str | None,
    ending: str,
) -> Literal["suspended", "refused", "out_of_steps"]: ...


@transition
def start_map(store: Store, *, commit: Commit, texts: Texts, page: str, count: int, concurrency: int) -> bool: ...


@transition
def park(
    store: Store,
    *,
    commit: Commit,
    texts: Texts,
    delay: int,
    code: str,
    reason: str,
    tally: Literal["failures", "setbacks", "handovers"] | None,
    wants: Amounts | None = None,
    pause_model: str | None = None,
    resumed: bool = False,
    gate: str | None = None,
    cost: float | None = None,
) -> bool: ...


@transition
def open_callback(store: Store, *, commit: Commit, texts: Texts, secret: str, input: Document) -> str | None: ...


@transition
def defer(store: Store, *, commit: Commit, texts: Texts, wait: Wait | None) -> Deferred | None: ...


@transition
def await_message_batch(
    store: Store, *, commit: Commit, texts: Texts, batched: Fields, new: Joining | None
) -> bool: ...


@transition
def reject_batched(store: Store, *, commit: Commit, texts: Texts, turn: int) -> bool: ...


@transition
def take_message_batch(store: Store, *, agents: Sequence[str], token: str, lease: int) -> TakenBatch | None: ...


@transition
def keep_message_batch(
    store: Store, *, agent: str, id: str, token: str, delay: int, record: str | None = None
) -> bool: ...


@transition
def deliver_batched(store: Store, *, batch_id: str, results: Sequence[BatchedResult], texts: Texts) -> None: ...


@transition
def finish_step(store: Store, *, commit: Commit, texts: Texts, result: Document, in_chord: bool) -> bool: ...


@transition
def finish_run(
    store: Store,
    *,
    commit: Commit,
    texts: Texts,
    status: Status,
    output: Document | None = None,
    notes: Document | None = None,
    failure: Fields | None = None,
    raised: Document | None = None,
) -> bool: ...


@transition
def sweep(
    store: Store, *, presence: Mapping[str, str | int], lease: int, swept_at: int | None, calm_until: int
) -> Swept: ...


# Files.


@transition
def stage_files(store: Store, *, folder: str, page: Sequence[Fields]) -> None: ...


@transition
def open_folder(store: Store, *, commit: Commit, texts: Texts, folder: str) -> str | None: ...


@transition
def put_file(
    store: Store, *, commit: Commit, texts: Texts, folder: str, file: Fields, only_own: bool
) -> Literal["stored", "overtaken", "too_many", "too_large"] | None: ...


@transition
def look_at_folders(store: Store, *, folders: Sequence[str] | None) -> Folders: ...


@transition
def forget_folder(store: Store, *, folder: str) -> None: ...


# The archive.


@transition
def set_memory(store: Store, *, run_id: str, tenant: str, texts: Texts) -> None: ...


@transition
def start_archiving(store: Store, *, agents: Sequence[str], retention: int) -> None: ...


@transition
def finish_copy(
    store: Store, *, commit: Commit, texts: Texts, revision: int | None, changes: int | None, remembered: int
) -> bool: ...


@transition
def finish_thread_copy(store: Store, *, space: str, changes: int) -> None: ...


@transition
def keep_archived(store: Store, *, kind: Owner, ids: Sequence[str]) -> LuaList[str]: ...


@transition
def restore(
    store: Store,
    *,
    kind: Owner,
    id: str,
    parts: Sequence[KeyPart],
    folders: Sequence[str],
    head: Mapping[str, str] | None,
    position: int,
) -> bool: ...


@transition
def erase_runs(store: Store, *, run_ids: Sequence[str]) -> None: ...


@transition
def erase_group(store: Store, *, kind: Literal["thread", "batch"], id: str) -> bool: ...


@transition
def forget_archived(store: Store, *, runs: Sequence[Mapping[str, str]]) -> None: ...


@transition
def list_waits(store: Store, *, addresses: Sequence[str]) -> None: ...


@transition
def unlist_waits(store: Store, *, index: str, code: str, before: str) -> None: ...


# What anyone reads.


@query
def list_runs(store: Store, *, indexes: Sequence[str], limit: int, before: str | None, least: int) -> RunPage: ...


@query
def list_waiting(
    store: Store, *, index: str, code: str, indexes: Sequence[str], limit: int, before: str | None, least: int
) -> RunPage: ...


@query
def find_period(store: Store, *, since: int | None, until_time: int | None) -> Period: ...


@query
def read_batched_calls(store: Store, *, batch_id: str, cursor: str) -> CallPage: ...


@query
def read_history(store: Store, *, space: str, head: str, whole: bool, most: int | None) -> HistoryPage | None: ...


@query
def read_thread(store: Store, *, space: str, live: bool = False) -> ThreadState: ...
