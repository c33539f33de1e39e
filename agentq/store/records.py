"""The stored shapes. Times are milliseconds on Redis's clock. A change here is a change of `keys.FORMAT`."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentq.core.codec import Json

ROOT_STEP = "0"
StepKind = Literal["dispatch", "node", "tool", "notice", "sleep", "ask", "run"]
AskKind = Literal["approval", "question", "interrupt"]


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)


class Priority(IntEnum):
    STARTED = 0
    NEW = 3
    BATCH = 6


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def for_lua(self) -> dict[str, Any]:
        """Lua takes an absent field for nil, but not a null."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Failure(Record):
    code: str
    message: str
    node: str | None = None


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
    fingerprint: str = ""
    """A digest of the agent and the input, to tell a repeated submit from a conflicting one."""
    tenant: str | None = None
    thread: str | None = None
    in_thread: bool = False
    metadata: dict[str, str] = Field(default_factory=dict)
    idempotency: str | None = None
    batch: str | None = None
    key: str | None = None
    parent: str | None = None
    forked_from: str | None = None
    trace: dict[str, str] = Field(default_factory=dict)
    echo: bool = False
    """Its commits hand their events back to the worker, for `Hooks.on_event`."""
    caps: dict[str, int] = Field(default_factory=dict)
    budgets: dict[str, bool] = Field(default_factory=dict)
    start_at: int | None = None
    deadline: int | None = None
    # Set by the scripts.
    format: int = 0
    status: Status = Status.QUEUED
    created: int = 0
    started: int | None = None
    ended: int | None = None
    visits: int = 0
    head: str | None = None
    usage: dict[str, float] = Field(default_factory=dict)
    error: Failure | None = None


class StepRecord(Record):
    """A piece of work that a run owes. A `dispatch` step is one line of control: the run's own, or a branch."""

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
    """The version of the agent that began its journal."""
    attempt: int = 1
    resumed: bool = False
    overdue: bool = False
    lost: int = 0
    """Attempts in a row that ended without a word."""
    failures: int = 0
    """Exceptions so far, counted against `retries`."""
    setbacks: int = 0
    """Transient model errors in a row."""
    due: int | None = None
    reason: str | None = None
    wait_code: str | None = None
    ask: str | None = None
    child: str | None = None


class Question(Record):
    id: str
    kind: AskKind
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    answer_schema: dict[str, Any] | None = None


class Bill(Record):
    model: str
    usage: dict[str, float]
    spent: dict[str, int]
    rate_correction: float | None = None


@dataclass
class Child:
    """A step to start, with its input. An `ask` has a question, and a `run` its record and budget."""

    step: StepRecord
    input: Json = None
    question: Question | None = None
    run: RunRecord | None = None
    budget: dict[str, int] | None = None


@dataclass(frozen=True)
class NewEvent:
    type: str
    data: dict[str, Any]
    node: str | None = None
    step: str | None = None


@dataclass(frozen=True)
class HistoryEntry:
    id: str
    previous: str | None
    replaces: bool
    messages: list[Json]


@dataclass
class Progress:
    """What a step has done since its last commit. Its next commit carries it."""

    number: int = 1
    events: list[NewEvent] = field(default_factory=list)
    history: list[HistoryEntry] = field(default_factory=list)
    head: str | None = None
    entries: list[tuple[int, str, Json]] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)


@dataclass(frozen=True)
class Claim:
    """A step as its task finds it."""

    run: RunRecord
    step: StepRecord
    input: Json
    journal: dict[int, tuple[str, Json]]
    run_input: Json = None
    paused: float = 0


@dataclass(frozen=True)
class Wakeup:
    """A message that a commit made due. Those with the same `body` are one chord."""

    run: str
    step: str
    kind: StepKind
    name: str
    queue: str
    priority: int
    stamp: int
    first: bool = False
    body: "Wakeup | None" = None

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Wakeup":
        body = fields.pop("body", None)
        return cls(**fields, body=cls(**body) if body else None)


def millis(seconds: float) -> int:
    return max(round(seconds * 1000), 1 if seconds > 0 else 0)
