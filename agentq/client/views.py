"""What a client is told about runs and agents."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from agentq.core.budget import FAILS_WHEN_SPENT, MICRO
from agentq.llm.messages import Usage
from agentq.store.outcomes import RunError
from agentq.store.schema import AskKind, RunRecord, Status, field


class _View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class BudgetInfo(_View):
    """A budget's caps, and what has been spent under it by all the runs that share it."""

    tokens: int | None
    usd: float | None
    spent_tokens: int
    spent_usd: float
    when_spent: Literal["wait", "fail"] = "wait"
    topped_up_by: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    """Who has added to it, the latest last."""

    @classmethod
    def of(cls, figures: dict[str, int]) -> Self:
        microdollars = figures.get(field("cap", "microdollars"))
        by = field("topped_up_by", "")
        top_ups = sorted((at, name.removeprefix(by)) for name, at in figures.items() if name.startswith(by))
        return cls(
            topped_up_by=[name for _, name in top_ups],
            tokens=figures.get(field("cap", "tokens")),
            usd=None if microdollars is None else microdollars / MICRO,
            when_spent="fail" if field("cap", FAILS_WHEN_SPENT) in figures else "wait",
            spent_tokens=figures.get(field("spent", "tokens"), 0),
            spent_usd=figures.get(field("spent", "microdollars"), 0) / MICRO,
        )

    @property
    def _is_spent(self) -> bool:
        return self.spent_tokens >= (self.tokens or math.inf) or self.spent_usd >= (self.usd or math.inf)


class RunSummary(_View):
    """A run as a list shows it, at the moment that it was read. `client.get(summary.id)` gives a handle on it."""

    id: str
    agent: str
    status: Status
    tenant: str | None
    thread: str | None
    metadata: dict[str, str]
    batch: str | None
    key: str | None
    """Its key in its batch."""
    parent: str | None
    """The run that started it as a child run."""
    forked_from: str | None
    joined: str | None = None
    """For a steer, the run that its message has joined. It ends as that one does, which counts the usage."""
    handed_by: list[str] = []
    """The agents that had it before `agent`, in order."""
    forked_by: str | None = None
    submitted_by: str | None = None
    """The name of the API key that submitted it, if one did."""
    paused: bool = False
    """Whether `pause` was called on it, and it has not been resumed."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    steps: int
    """Its node visits so far, which count against `max_steps`."""
    model_calls: int
    usage: Usage
    """Its child runs' included."""
    cost_usd: float | None
    """None if a model's price is not known."""
    error: RunError | None

    @classmethod
    def of(cls, run: RunRecord, **more: Any) -> Self:
        shared = ("id", "agent", "status", "tenant", "thread", "metadata", "batch", "key", "parent", "forked_from")
        return cls(
            **{name: getattr(run, name) for name in shared},
            forked_by=run.forked_by,
            submitted_by=run.submitted_by,
            paused=bool(run.paused),
            joined=run.joined,
            handed_by=run.handed_by,
            created_at=moment(run.created),
            started_at=moment(run.started) if run.started else None,
            ended_at=moment(run.ended) if run.ended else None,
            steps=run.visits,
            model_calls=int(run.usage.get("model_calls", 0)),
            usage=Usage.model_validate(run.usage),
            cost_usd=None if run.usage.get("unpriced_calls") else run.usage.get("usd", 0),
            error=RunError(**dict(run.error)) if run.error else None,
            **more,
        )


class RunInfo(RunSummary):
    """What `run.info()` gives: the summary, what the run is doing now, and why it is not doing more."""

    running: list[str]
    """The tasks that run now, each with its worker."""
    waiting_for: list[str]
    """Why the rest of it is not running."""
    budgets: list[BudgetInfo]
    versions: list[str] = Field(default_factory=list)
    """A digest of each version of its agent's code that has run its nodes and tools, the earliest first."""
    held: list[str] = Field(default_factory=list)
    """Its nodes, and its child runs', that are held with recorded calls. `run.restart()` starts them again."""


class Page(_View):
    """One page of `client.runs()`."""

    runs: list[RunSummary]
    next: str | None
    """Pass it as `after` for the next page."""


class ThreadSummary(_View):
    """A thread as a list shows it. `client.thread(summary.name, tenant=summary.tenant)` gives a handle on it."""

    name: str
    tenant: str | None
    agent: str | None
    """The agent that it was last handed to, or else last submitted to. None if it has had no run that is known."""
    updated_at: datetime | None
    """The last submit or append. None for a thread of version 0.1 whose runs have expired."""
    last_run: str | None
    """The run that was last submitted to it, which may have expired."""
    active_run: str | None
    """The run whose turn it is, if one has not ended."""


class ThreadPage(_View):
    """One page of `client.threads()`."""

    threads: list[ThreadSummary]
    next: str | None
    """Pass it as `after` for the next page."""


class AgentInfo(_View):
    """An agent as its workers have published it, with the JSON Schemas of its input and output."""

    name: str
    description: str
    model: str
    queues: list[str]
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]


# A dataclass, because a pydantic model cannot have a field named `schema`.
@dataclass(frozen=True)
class Pending:
    """Something that a run waits for a person to do: `approve` or `deny` it, `answer` it, or `resume` past it."""

    id: str
    kind: AskKind
    name: str
    """The tool, the question, or the interrupted node."""
    arguments: dict[str, Any]
    schema: dict[str, Any] | None
    """What an answer, or edited arguments, must fit."""
    expires_at: datetime | None
    """When the wait ends unanswered, if it has a time-out."""
    note: str = ""
    """Why it is asked again, if it is."""


def moment(millis: int) -> datetime:
    return datetime.fromtimestamp(millis / 1000, UTC)
