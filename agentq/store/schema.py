"""All that agentq stores in Redis: every key, every field of a hash and every field of a record.

Python and the Lua scripts both take their names from here. Times are milliseconds on Redis's clock. A field may be
added at any time, since older code keeps the fields that it does not know. Any other change needs a higher `FORMAT`.
"""

from collections.abc import Mapping
from enum import IntEnum, StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from agentq.core import budget, limits
from agentq.core.codec import Json
from agentq.llm.prices import Need
from agentq.store.outline import Outline

FORMAT = 2
"""The newest format that this code knows.

A run, a thread and a catalogue entry each have a format, which names the oldest code that may touch it. Code leaves
anything newer alone. A run begins in the highest format of its agent's entry, its parent and its thread, so it stays at
1 unless one of those has a shape that older code would misread. A tree that first uses such a shape while it runs
is raised then, by `Progress.format` or in `lua/lib/formats.lua`.
"""
FORMAT_2 = 2
"""That of whatever version 0.1 must leave alone."""

# The limits that the scripts keep.
FAN_OUT, JOURNAL_SLOTS, RUN_EVENTS = limits.FAN_OUT, limits.JOURNAL_SLOTS, limits.RUN_EVENTS
RUN_BYTES, THREAD_BYTES = limits.RUN_BYTES, limits.THREAD_BYTES
TREE_DEPTH, TREE_RUNS = limits.TREE_DEPTH, limits.TREE_RUNS
STEERS = limits.STEERS
FILE_VERSIONS, FOLDER_BYTES = limits.FILE_VERSIONS, limits.FOLDER_BYTES
MESSAGE_BATCH_CALLS, MESSAGE_BATCH_BYTES = limits.MESSAGE_BATCH_CALLS, limits.MESSAGE_BATCH_BYTES

KEYS = {
    # One run. These expire once it has ended.
    "run": "run:%s",  # A hash. See FIELDS.
    "steps": "run:%s:steps",  # A hash of StepRecords, by id.
    "events": "run:%s:events",  # A stream. See EVENT_FIELDS.
    "tree": "run:%s:tree",  # A stream of pointers to its descendants' events, each with the fields "run" and "at".
    "idempotency": "idempotency:%s",  # A run's id.
    # A conversation: that of a thread, or of a run and its children.
    "history": "space:%s:history",  # A hash, by id, of "<previous id, or -> <+ adds, = replaces> <messages>".
    "texts": "space:%s:texts",  # A hash of long strings and pieces of large documents, by digest.
    "thread": "thread:%s",  # A hash. See FIELDS.
    "thread_line": "thread:%s:line",  # A list of its unfinished runs, in order.
    "batch": "batch:%s",  # A hash. See FIELDS.
    "batch_ended": "batch:%s:ended",  # A list of its runs, in the order they ended.
    # The names of files. See `lua/lib/files.lua`.
    "files": "files:%s",  # A hash for one folder. See FIELDS.
    "folders": "folders",  # A sorted set of folders, by when to look whether their owner is gone.
    # What steps may have to wait for.
    "limit": "limit:%s",  # A hash. See LIMITS and FIELDS.
    "limit_line": "limit:%s:line",  # A sorted set of steps' addresses, by rank and then by time. See RANK.
    # The rest of that line: the steps in format 2 and later, which version 0.1 would drop from the other.
    "newer_line": "limit:%s:line-2",
    "gate": "gate:%s",  # A hash for a limit that time opens. See FIELDS.
    # An endpoint's key is its model's name, with a digest of its account unless that is the environment's.
    "rate": "rate:%s",  # A hash for an endpoint. See FIELDS.
    "pause": "pause:%s",  # It exists while an endpoint is backing off, and has the pause's length.
    "down": "down:%s",  # A hash for an endpoint of a Fallback that has failed. See FIELDS.
    "suspect": "suspect:%s",  # The address of a worker's one suspect step.
    "memory": "memory:%s",  # A hash of a tenant's long-term memory, by users' keys.
    # Model calls that go through Message Batches.
    "message_batches": "message-batches:%s",  # A sorted set of an agent's batches, by when each is due for a courier.
    "message_batch": "message-batch:%s",  # A hash. See FIELDS. Its record is a MessageBatch.
    "batched_calls": "message-batch:%s:calls",  # A hash of the BatchedCalls that have no outcome yet, by id.
    "batched_request": "batched-request:%s",  # A call's body, until its batch has been sent.
    "gathering": "gathering:%s",  # The id of the batch that a group's calls now join.
    "batches_sent": "batches-sent",  # A sorted set of the provider's ids for the last day's batches.
    # The whole namespace. A step's address is its run's id, a space, and its own.
    "leases": "leases",  # A sorted set of addresses, by the end of the lease.
    "timers": "timers",  # A sorted set of addresses, by when they are due.
    "chores": "chores",  # A sorted set of the work that scripts left, by when a sweep may take it up.
    "lanes": "lanes",  # A hash of LaneMarks, by the name of the broker's list.
    "lane": "lane:%s",  # A sorted set of the addresses of queued steps, by when they were sent.
    "windows": "windows",  # A set of the limits whose line waits only for workers.
    "lines": "lines",  # A sorted set of the limits that have a line, by when a sweep last looked at it.
    "clock": "clock",  # A hash. See FIELDS.
    "index": "index:%s",  # A sorted set of runs, by their sequence numbers. See INDEXES.
    "sequence": "sequence",  # The last sequence number that a run was given.
    "threads_seen": "sequence:threads",  # That of the last run whose thread, if it has one, is known to be listed.
    "expiring": "expiring",  # A sorted set of "<run or thread> <its indexes>", by when that expires.
    "with_secrets": "with-secrets",  # A set of the runs that have secrets.
    # The archive. See `lua/lib/archiving.lua`.
    "archiving": "archiving",  # A set of the agents whose runs are archived.
    "unarchived": "unarchived",  # A sorted set of the ended runs that are still to be copied, by since when.
    "catching_up": "catching-up",  # A hash. See FIELDS and `lua/lib/catching_up.lua`.
    "removals": "removals",  # A stream of who deleted or erased what. See `removals.py`.
    "thread_unarchived": "thread:%s:unarchived",  # A set of the runs, and CHANGED, for whose copy it must stay.
    "archived_threads": "archived-threads",  # A set, which tells them from new threads while the archive is down.
    "archived_run": "archived:run:%s",  # Its fingerprint, for as long as submitting it again must find it.
    "archived_batch": "archived:batch:%s",  # The same for a batch.
    "api_keys": "api-keys",  # A hash of KeyRecords, by a digest of the name. See FIELDS.
    "login": "login:%s",  # By the digest of a viewer's cookie: the digest of the key that signed in.
    "catalogue": "catalogue",  # A hash of CatalogueEntries, by agent.
    "prices": "prices",  # A hash. See FIELDS.
    "price_overrides": "prices:overrides",  # A hash of Prices, by model.
    "unpriced": "unpriced",  # A set of the Needs that calls found no price for, and the catalogue does not list.
    "workers": "workers",  # A hash of Presences, by worker.
    "counters": "counters",  # A hash. See FIELDS.
    "malformed": "malformed",  # A list of the messages that were set aside.
    "named": "%s",  # Any of these, from its filled-in template.
    # Channels, for a run or a batch.
    "has_events": "has-events:%s",
    "has_tree_events": "has-tree-events:%s",
    "has_ended": "has-ended:%s",
    "has_revoked": "has-revoked",  # For the whole namespace: a key or a login has ended.
}

# Whose each key is. What is in the first four lists expires, is archived and is deleted with its owner, by that
# owner's id. Every key must be in one of these lists, and a test checks that.
RUN_KEYS = (KEYS["run"], KEYS["steps"], KEYS["events"], KEYS["tree"], KEYS["limit"] % "budget:run:%s")
SPACE_KEYS = (KEYS["history"], KEYS["texts"])
"""Hashes whose entries never change, so each entry is archived once."""
THREAD_KEYS = (KEYS["thread"],)
BATCH_KEYS = (KEYS["batch"], KEYS["batch_ended"], KEYS["limit"] % "budget:batch:%s")
TENANT_KEYS = (KEYS["memory"],)
"""By the tenant's digest. They stay in Redis until the tenant is erased."""
WORKING_KEYS = {
    *("message_batches", "message_batch", "batched_calls", "batched_request", "gathering", "batches_sent"),
    *("prices", "price_overrides", "unpriced"),
    *("files", "folders"),
    *("idempotency", "thread_line", "index", "sequence", "threads_seen", "expiring", "with_secrets"),
    *("limit", "limit_line", "newer_line", "gate", "rate", "pause", "down", "suspect"),
    *("leases", "timers", "chores", "lanes", "lane", "windows", "lines", "clock"),
    *("archiving", "unarchived", "thread_unarchived", "archived_threads", "archived_run", "archived_batch"),
    *("catching_up", "removals"),
    *("api_keys", "login", "has_revoked"),
    *("catalogue", "workers", "counters", "malformed", "named", "has_events", "has_tree_events", "has_ended"),
}
"""The names of the rest. None is archived, and whatever removes a run, a thread or a batch takes it out of these."""

FIELDS = {
    # Of a run. A document is JSON, with a mark in place of each text. See `texts`.
    "record": "record",  # A RunRecord.
    "input": "input",
    "output": "output",
    "input_notes": "input_notes",  # What plain JSON leaves out of each. It may be secret, and is never shown.
    "output_notes": "output_notes",
    "secrets": "secrets",  # Those of its whole tree, encrypted. They go when it ends.
    "opening": "opening",  # Its input as a message, which its thread gets if it is interrupted before it speaks.
    "step_input": "input:%s",  # By step. For a dispatcher and a node it is a Cursor.
    "slot": "slot:%s:%s",  # By step and slot: [what the step asked for, what it got].
    "unstarted": "unstarted:%s:%s",  # By step and place: a page of its fan-out's NewSteps, until a chore starts them.
    "checkpoint": "checkpoint:%s",  # The Cursor before each node visit, for forks.
    "target": "target:%s",  # By number: who is told of its end.
    "set_aside": "set_aside:%s",  # By number: the address of a step that waits for this run to be resumed.
    "ask": "ask:%s",  # By question: the address of the step that asks.
    "answered": "answered:%s",  # By question: the answer's digest.
    "callback": "callback:%s",  # By step: the secret in its callback token.
    "outcome": "outcome:%s",  # By step: the `result` or `error` that its callback gave, or null after its time-out.
    "last_state": "last_state:%s",  # By notice: the root step's Cursor and result at the run's end, for `on_end`.
    "batched": "batched:%s",  # By batched call: its `reply`, `refusal` or `error`.
    # Of a thread.
    "owed_end_hooks": "owed_end_hooks",  # The sum of its runs'.
    "head": "head",  # The id of its history's last entry.
    "last_run": "last_run",
    "name": "name",  # Version 0.1 leaves out this one, the next four, and "indexes", which is as for a batch.
    "tenant": "tenant",
    "updated": "updated",  # The time of the last submit or append.
    "agent": "agent",  # The one that it was last submitted to.
    "holder": "holder",  # The agent that it was last handed to.
    "kept_until": "kept_until",
    "changes": "changes",  # How often it has changed other than by a run, which a client then archives.
    "format": "format",  # 1 if it is absent.
    "bytes": "bytes",  # What its ended runs have stored.
    # Of a history, beside its entries.
    "place": "place:%s",  # By the digest of a message's id: the entry that has it. Only some messages have one.
    # Of a batch.
    "budget": "budget",  # The figures of its budget as they were archived, for the archive's list.
    "fingerprint": "fingerprint",  # A digest of its inputs.
    "count": "%s",  # By status: how many of its runs have it.
    # A batch's "record" is a BatchRecord. One that version 0.1 submitted has none, nor the next two.
    "indexes": "indexes",  # Those that list it, with spaces between.
    "missing": "missing",  # How many of its items have yet to be stored.
    "usage": "usage:%s",  # By the names in a run's usage.
    "ended": "ended",  # When it last had no unfinished item.
    "told": "told",  # How many endings it had when its webhooks were told. For a budget, the caps that it had.
    # Of a run, a thread or a batch, for each folder that it owns: the sequence number of the run that brought it.
    "folder": "folder:%s",
    # Of a folder.
    "file": "file:%s",  # By name: its newest FileRecord.
    "replaced": "replaced:%s",  # By the number of the version that took its place: a FileRecord, for forks.
    "content": "content:%s",  # By SHA-256: "<id> <size>", for references.
    "versions": "versions",  # How many it has had. `bytes` has their size.
    "owner": "owner",  # The key of the run, thread or batch.
    "retention": "retention",
    "archived": "archived",  # The archive removes its bytes, which outlast its owner's keys.
    # Of a limit, by measure.
    "cap": "cap:%s",
    "spent": "spent:%s",
    "reserved": "held:%s",
    "topped_up_by": "by:%s",  # By who, and not by measure: when they last topped it up.
    "last_top_up": "last_top_up",  # The id of that call.
    "turns": "turns",  # How many it has given while both classes waited.
    "leader": "leader",  # The address of the step that leads a group, or keeps a gate's timer.
    "needs": "needs",  # A JSON list of the caps and budgets that a group's steps need.
    # Of a gate.
    "allowance": "allowance",
    "gone_on": "gone_on",  # How many of the steps that were tried since the last ring have not come back.
    # Of the clock.
    "ticket": "ticket",  # The last that was given to a step in a line.
    "swept_at": "swept_at",
    "waits_listed": "waits_listed",  # It is there while version 0.1 has had no chance to begin a wait.
    "stepped_from": "stepped_from",  # While a step back is repaired: the time before it, and how far the repair is.
    "cursor": "cursor",
    # Of a model's rate. Version 0.1 keeps "line:<priority>" and "next_by:<priority>" here too.
    "used_until": "%s",  # By one of RATE_MEASURES: the time until which the rate is used up.
    "charged_at": "charged_at",
    # Of an endpoint that is down.
    "down_since": "since",
    "down_for": "for",  # For how long calls pass over it: its cooldown, or the time that one call has to try it.
    "cooldown": "cooldown",
    # Of a Message Batch.
    "calls": "calls",  # How many have joined it.
    "courier": "courier",  # The token of the last to take it.
    # Of the fleet's prices.
    "prices_version": "version",  # It changes with them, the overrides included.
    "price_data": "data",  # The providers of a refresh, in the form of genai-prices.
    # Of the search for ended runs that the archive lacks. `cursor` is its place in the list.
    "list": "list",
    "rest": "rest",  # The time between two passes.
    "rests_until": "rests_until",
    # Of the API keys.
    "in_use": "in_use",  # It stays when the last key is revoked, so that no server opens by that.
    # Of the counters, by name and agent.
    "counter": "%s %s",
}

EVENT_FIELDS = ("type", "step", "node", "attempt", "data")
"""`data` may begin with a member `record`, which a carriage return ends. Readers of events never fetch its texts.

That of `model_started` is a `SentRequest`, and that of `tool_finished` has the call's `result`.
"""


class Private(StrEnum):
    """The types of the entries in a run's stream that are for its record alone. Readers of events pass over them."""

    BILLED = "_billed"  # A bill's `model`, `usage` and `stop_reason`. Its record has the reply's `message`.
    MODEL_FAILED = "_model_failed"  # A `code` and a `message`.
    RAISED = "_raised"  # An attempt's `error`. Its record has the `traceback`.
    REMEMBERED = "_remembered"  # The `slot` and `asked` of a call such as `once`. Its record has the `value`.
    COMPLETED = "_completed"  # The `by` of a callback.
    ANSWER = "_answer"  # As `answered`. Its record has the `question` and the `answer`, null after a time-out.


BUDGET_MEASURES = ("tokens", "microdollars")
"""Every other limit has the one measure "steps"."""
FAILS_WHEN_SPENT = budget.FAILS_WHEN_SPENT

RATE_MEASURES = ("requests", "tokens", "input_tokens", "output_tokens")

RANK = 10**13
"""A step's place in a line is its rank times this, plus the time at which it came."""

LIMITS = {
    "run_budget": "budget:run:%s",
    "batch_budget": "budget:batch:%s",
    "batch_window": "batch:%s",
    "window": "window:%s:%s",  # By "<class>:<the tenant's digest>" and queue. A class is 0, or 6 for batches.
    "group": "group:%s:%s",  # By "<class>:<a digest of what its steps share>" and queue.
    "model": "model:%s",
    "model_or_another": "model:%s or another",  # For the calls of a `Fallback`.
    "trial": "trial:%s",  # By a digest of the cause.
    "tenant": "tenant:%s",
    "tool": "tool:%s",
    "archive": "archive:%s",  # By queue.
    "webhooks": "webhook:%s",  # By queue.
    "receiver": "webhook:%s:%s",  # By queue and host.
}

INDEXES = {
    "all": "all",
    "agent": "agent:%s",
    "status": "status:%s",
    "tenant": "tenant:%s",
    "thread": "thread:%s",
    "batch": "batch:%s",
    "parent": "parent:%s",
    "metadata": "metadata:%s",
    "waiting": "waiting:%s:%s",  # By a wait's code, and the index "all" or a tenant's. See `lua/lib/wait_index.lua`.
    # These list threads, by the sequence number of their last use.
    "threads": "threads",
    "tenant_threads": "threads:%s",
    "batches": "batches:%s",  # By the index "all", an agent's or a tenant's. It lists batches, not runs.
}

STEP_SECONDS = (0.03, 0.1, 0.3, 1, 3, 10, 30, 120, 600)
"""The bounds of the buckets that the counters sort steps into."""

PRIORITY_SEPARATOR = "\x06\x16"
"""How kombu names the list of a queue at a priority other than 0."""

EVICTED = (
    "%s is gone from Redis before its time, which is what eviction does. Set Redis's maxmemory-policy to noeviction."
)


class Names:
    """Fills in the templates of one table, as in `field("slot", step, number)`."""

    def __init__(self, templates: Mapping[str, str], prefix: str = "") -> None:
        self._templates = templates
        self._prefix = prefix

    def __call__(self, name: str, *ids: object) -> str:
        return self._prefix + self._templates[name] % ids


class Keys(Names):
    def __init__(self, namespace: str) -> None:
        super().__init__(KEYS, f"{namespace}:")
        self.namespace = namespace


field, limit, index = Names(FIELDS), Names(LIMITS), Names(INDEXES)

ROOT_STEP = "0"
ARCHIVE_STEP = "archive"
CHANGED = "a change"
GROUP_KEPT = 10_000
"""How long an archived thread or batch that has been read stays in Redis."""
StepKind = Literal["dispatch", "node", "tool", "notice", "sleep", "ask", "run"]
AskKind = Literal["approval", "question", "interrupt"]


class Status(StrEnum):
    """Where a run stands. It compares equal to its name in lower case.

    A run is `QUEUED` until it starts, and then `RUNNING` while any of its steps runs or is on its way to a worker.
    It is `WAITING` while all of them wait for a person, a timer or a limit. The other three are its ends.
    """

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        """Whether the run has succeeded, failed or been cancelled. Only a failed one can go on, with `retry`."""
        return self in (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)


class Priority(IntEnum):
    """The broker's. `lua/lib/windows.lua` gives a step its own each time that it is sent."""

    STARTED = 0
    NEW = 3
    BATCH = 6


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def for_lua(self) -> dict[str, Json]:
        """Lua takes an absent field for nil, but not a null."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Failure(Record):
    code: str
    message: str
    node: str | None = None
    by: str | None = None
    """Who cancelled it."""
    traceback: str | None = Field(default=None, exclude=True)
    raised_at: str | None = None
    """The traceback is too large for a record that lists read. It goes to the `Private.RAISED` entry at this cursor."""


class Walk(Record):
    """How far a pass over a run's steps has come."""

    cursor: str | None = None
    paused: bool = False
    acted: bool = False


class RunRecord(Record):
    id: str
    agent: str
    queue: str
    model: str
    priority: int
    max_steps: int
    retention: int
    thread_retention: int
    space: str
    """Names the history and long texts: the run's own id, its thread's digest, or its parent's space."""
    indexes: str
    endpoint: str | None = None
    """The key of the endpoint whose pause it waits out, if that is not `model`. Empty if it has a choice of them."""
    fingerprint: str = ""
    """A digest of the agent and the input, to tell a repeated submit from a conflicting one."""
    tenant: str | None = None
    thread: str | None = None
    in_thread: bool = False
    steer: bool = False
    """Its opening may join the run that is ahead of it in its thread."""
    metadata: dict[str, str] = Field(default_factory=dict)
    idempotency: str | None = None
    batch: str | None = None
    key: str | None = None
    parent: str | None = None
    forked_from: str | None = None
    forked_by: str | None = None
    submitted_by: str | None = None
    """The name of the API key."""
    trace: dict[str, str] = Field(default_factory=dict)
    echo: bool = False
    """Its commits hand their events back to the worker, for `Hooks.on_event`."""
    caps: dict[str, int] = Field(default_factory=dict)
    budgets: dict[str, bool] = Field(default_factory=dict)
    start_at: int | None = None
    deadline: int | None = None
    files: str | None = None
    """For the top of a tree, the folder of the files that it was given or has written."""
    batch_files: str | None = None
    """The folder of the files that its batch was given."""
    end_hook_timeout: int | None = None
    """It is there if the agent has an `on_end` hook."""
    format: int = 0
    # Set by the scripts.
    status: Status = Status.QUEUED
    created: int = 0
    started: int | None = None
    ended: int | None = None
    visits: int = 0
    head: str | None = None
    usage: dict[str, float] = Field(default_factory=dict)
    error: Failure | None = None
    versions: list[str] = Field(default_factory=list)
    """Those of its agent's code that have run its nodes and tools, in the order that they first did."""
    sequence: int = 0
    """Its place in every index."""
    active: int = 0
    """How many of its steps are queued or running, its notices aside."""
    last_in_line: str | None = None
    """The step that last joined a line for a worker. While it stands there, the run counts as running."""
    top_batch: str | None = None
    """For a child run, the batch that its top run is an item of."""
    has_secrets: bool = False
    paused: str | None = None
    """While it is paused, the reason that its steps wait with."""
    set_aside: int = 0
    """How many steps it lists for its resume."""
    sent: bool = False
    """Its first message, which has the run's id as its task id, has been made."""
    steered: bool = False
    """A steer may stand behind it in its thread's line."""
    steers: list[str] = Field(default_factory=list)
    """Those that have joined it. They have no steps, and end as it does."""
    joined: str | None = None
    joined_at: str | None = None
    """For a steer, the run that it has joined, and the cursor of that run's event which says so."""
    holder: str | None = None
    """The agent that its thread had been handed to when its turn came."""
    submitted_to: str | None = None
    """The agent that it was submitted to, if it went straight to its thread's holder."""
    handed_by: list[str] = Field(default_factory=list)
    """The agents that had it before `agent`, in order."""
    ancestors: str | None = None
    """The ids of all the runs above it, with spaces between them. Version 0.1 leaves it out."""
    parent_step: str | None = None
    """The step of its parent that waits for it."""
    targets: int = 0
    notices: int = 0
    renamed_questions: int = 0
    """These three count what has been given a number."""
    delivering: dict[str, bool] = Field(default_factory=dict)
    """The notices that may have a place reserved under a cap."""
    end_hooks: int = 0
    """How many of its notices call `on_end`, and have not finished."""
    owed_end_hooks: int = 0
    """Those, and one if it will have another when it ends, for itself and every run below it."""
    gone: dict[str, bool] = Field(default_factory=dict)
    """Digests of the webhooks whose receivers want no more."""
    closing: Walk | None = None
    reviving: Walk | None = None
    raising: Walk | None = None
    deleting: Walk | None = None
    """Each of these four is there while a chore has more of its steps to go through."""
    bytes: int = 0
    """The size of the texts, messages and events that it and its ended child runs have stored."""
    thread_bytes: int = 0
    """How much of that its thread has counted."""
    events: int = 0
    """How many its steps have committed."""
    descendants: int = 0
    """For the top of a tree, how many runs have been started below it."""
    revision: int = 0
    """How often it has had something new for the archive. It stays 0 in a run that is not archived."""
    revised_for: int | None = None
    """The end that this revision is of. Version 0.1 retries and ends a run without raising the revision."""
    archived: bool = False
    """The archive has committed this revision."""
    restored: bool = False
    """It has been brought back from there."""
    kept_until: int = 0
    """Once it is archived, it stays in Redis until then at least, for its readers."""
    held: bool = False
    """Until then its keys have no expiry, and neither have its thread's or its settled batch's."""
    unsettled: bool = False
    """It has changed since its end, or has notices or steps left. It is copied again after the last of those."""
    repeatable: bool = False
    """Its submitter chose its id, and so may submit it again."""

    @property
    def endpoint_key(self) -> str:
        return self.model if self.endpoint is None else self.endpoint


class FileRecord(Record):
    """One version of a file. Its bytes are at `files_url`, under its folder and its id."""

    id: str
    name: str
    size: int = 0
    media_type: str = ""
    sha256: str | None = None
    """None says that the file was deleted."""
    number: int = 0
    """Its place among its folder's versions."""
    at: int = 0
    writer: str = ""
    """When it was written, and the address of the step. One that a run was given has neither."""
    folder: str = ""
    """Where it was found. Only a journal stores this."""


class BatchRecord(Record):
    id: str
    agent: str
    tenant: str | None = None
    metadata: dict[str, str] = Field(default_factory=dict)
    created: int
    sequence: int
    """That of its first run, which is its place in the indexes."""
    size: int


class Bill(Record):
    """What one model call has used."""

    model: str
    usage: dict[str, float]
    spent: dict[str, int]
    endpoint: str | None = None
    """Its key, if that is not `model`."""
    rate_correction: float | None = None
    rate_corrections: dict[str, float] = Field(default_factory=dict)
    """What the estimate missed, as time of the rate: for "tokens", and by each other measure."""
    entry: str | None = None
    """For a call that gave a reply, the data of its `Private.BILLED` entry."""


class SentRequest(Record):
    """A model request. Its messages are `well_formed` of the history at `head`, unless it has a `first`.

    Then only the `first` and the `last` so many are, and the chain of entries that ends at `between` has the rest.
    """

    slot: int
    """Its call's place in the step's journal. A request that is sent again has the same."""
    system: str | None
    setup: dict[str, Json]
    """The other fields of a `ModelRequest`."""
    head: str | None = None
    first: int | None = None
    last: int = 0
    between: str | None = None


class Deferral(Record):
    """What a tool call waits for once its body has run, and until when."""

    code: str
    reason: str
    due: int


class MapState(Record):
    """The child runs that a step has yet to start. Their inputs are in texts: see `store/maps.py`."""

    page: str
    started: int = 0
    """The text with the next item, and how many of its items have been started."""
    unstarted: int
    concurrency: int


class Batched(Record):
    """What a node's latest model call has asked of Message Batches."""

    slot: int
    asked: str
    version: str
    """That of the agent which asked."""
    endpoint: str
    began: float
    """In seconds, on a worker's clock."""
    calls: list[str]
    """Their ids. Each after the first was made in place of the one before, which was refused."""
    batch: str = ""
    """That of the last call."""
    wants: dict[str, int] | None = None
    """What it reserves in each budget while it waits."""
    rejected: int | None = None
    """The turn in which the outcomes led to an error. They answer no later turn."""


class BatchedCall(Record):
    run: str
    created: int
    """That of its run, since ids can recur."""
    step: str
    node: str
    attempt: int
    model: str
    reading: dict[str, Json]
    """What the adapter needs to read the reply."""
    input_tokens: int = 0
    """An estimate, which is charged if its result can never be read."""


class MessageBatch(Record):
    group: str
    """A digest of its calls' agent, account and headers."""
    began: int = 0
    """When it stopped gathering."""
    sending: int | None = None
    """When it was last sent, unless that is known to have failed."""
    sends: int = 0
    size: int = 0
    id: str | None = None
    """The provider's."""
    doubted: int | None = None
    """When it was found to have been sent with no id coming back."""
    candidates: list[str] | None = None
    """The provider's batches that may then be this one."""
    problem: str | None = None
    misses: int = 0
    """How often in a row the provider has not known it."""
    keyless: int | None = None
    """Since when no courier has had its key, which went with its runs."""


class StepRecord(Record):
    """A piece of a run's unfinished work. A `dispatch` step is one line of control: the run's own, or a branch."""

    id: str
    kind: StepKind
    priority: int
    node: str = ""
    name: str = ""
    queue: str = ""
    slot: int | None = None
    asked: str | None = None
    """The place in its parent's journal that its result fills, and a digest of what the parent asked for."""
    timeout: int | None = None
    caps: dict[str, int] = Field(default_factory=dict)
    # Set by the scripts.
    state: Literal["queued", "running", "waiting", "blocked", "stopped"] | None = None
    token: str | None = None
    worker: str | None = None
    code: str | None = None
    """The version of the agent that last wrote its journal, with "+" after it if another did before."""
    code_before: str | None = None
    added_version: str | None = None
    """What its claim changed of `code` and the run's `versions`, to be undone if the worker does not fit."""
    held: bool = False
    """The last worker to try it did not fit."""
    attempt: int = 1
    resumed: bool = False
    overdue: bool = False
    lost: int = 0
    """Attempts in a row that ended without a word."""
    failures: int = 0
    """Exceptions so far, counted against `retries`."""
    setbacks: int = 0
    """Transient model errors in a row."""
    handovers: int = 0
    """How often a worker that was stopping gave it back."""
    claimed: int | None = None
    commits: int = 0
    """The number of this attempt's last commit."""
    slots: int = 0
    """The length of its journal."""
    readers: dict[str, bool] = Field(default_factory=dict)
    """The tokens of the claims whose workers may have kept its long journal."""
    streaming: bool = False
    """A model call of its has sent text, and has not finished."""
    open_bill: Bill | None = None
    """What the call in flight has used so far. It is charged if the attempt ends without the call's own bill."""
    deferral: Deferral | None = None
    has_outcome: bool = False
    """A tool call with either of these does not run its body again."""
    batched: Batched | None = None
    # Its family.
    parent: str | None = None
    pending: int | None = None
    """How many of its children have not ended."""
    map: MapState | None = None
    loose: bool = False
    """No chord will wake it, so the last of its children must."""
    next: str | None = None
    """The sibling that starts when it ends."""
    child: str | None = None
    """The run that a `run` step waits for."""
    ask: str | None = None
    top: str | None = None
    """An `ask` step's question, and the run through which a person answers it."""
    receiver: str | None = None
    """A digest of the host that a notice goes to."""
    is_end_hook: bool = False
    # Its waits.
    due: int | None = None
    wait_began: int | None = None
    wait_code: str | None = None
    reason: str | None = None
    """Why it waits: a `WaitCode` for programs, and a sentence for people."""
    listed: str | None = None
    """The code under which the index of waits has it."""
    last_wait: str | None = None
    """The last reason that an event told of."""
    line: str | None = None
    since: int | None = None
    """The limit in whose line it stands and, if version 0.1 put it there, since when."""
    gate: str | None = None
    cost: float | None = None
    """The gate that it must pass before it is sent, and what its call will take of the model's rate."""
    passed: str | None = None
    """The gate that has just given it a turn."""
    wants: dict[str, int] = Field(default_factory=dict)
    """What it must reserve in each budget before it is sent."""
    holds: dict[str, dict[str, int]] = Field(default_factory=dict)
    """What it has reserved, by limit and measure."""


class Question(Record):
    id: str
    kind: AskKind
    name: str
    arguments: dict[str, Json] = Field(default_factory=dict)
    answer_schema: dict[str, Json] | None = None
    note: str = ""
    """Why it is asked again, if it is."""


class LaneMark(Record):
    """At the time `at`, every message that was stamped before `passed` had left the broker's list."""

    passed: int | None = None
    at: int | None = None


class KeyRecord(Record):
    name: str
    role: str
    tenant: str | None = None
    created: int
    digest: str
    """The key's SHA-256. The key itself is stored nowhere."""


class Presence(Record):
    name: str
    queues: str
    agents: str
    """Both are lists with spaces between the names."""
    concurrency: int
    seen: int
    lease: int
    format: int = 1
    """The newest that it knows."""


class CatalogueEntry(Record):
    """What a worker publishes about an agent."""

    name: str
    description: str
    input_schema: dict[str, Json]
    output_schema: dict[str, Json]
    node_inputs: dict[str, dict[str, Json]]
    queue: str
    queues: list[str]
    model: str
    endpoint: str | None = None
    priced: bool
    """Its worker knows all of `price_needs` without the fleet's prices."""
    price_needs: list[Need] | None = None
    prices: dict[str, dict[str, Json]] = {}
    """What its worker's settings have for those."""
    key_owners: list[str] | None = None
    """The providers whose key its models take from the environment."""
    max_steps: int
    retention: int
    thread_retention: int
    budget: dict[str, int] | None = None
    tenant_concurrency: int | None = None
    webhook_hosts: list[str] = []
    echo: bool = False
    end_hook_timeout: int | None = None
    graph: Outline
    format: int = 1
