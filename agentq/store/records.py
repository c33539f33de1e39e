"""What passes between the engine and the store. What is stored is in `schema`."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field

from pydantic import Field

from agentq.core.codec import Json
from agentq.llm.messages import Reply, ToolCall
from agentq.store.schema import (
    Bill,
    Question,
    RunRecord,
    StepKind,
    StepRecord,
)


@dataclass
class Child:
    """A step to start, with its input. An `ask` has a question, and a `run` its record and budget."""

    step: StepRecord
    input: Json = None
    question: Question | None = None
    run: RunRecord | None = None
    budget: dict[str, int] | None = None
    call: ToolCall | None = None
    """That of a `tool` step, which an event announces."""
    key: str = ""
    """Its key in a map, whose items share one `run` and have a `Stored` as their input."""


@dataclass(frozen=True)
class Repeated:
    """A member of an event's record that later events are likely to have too, and which is stored once."""

    value: Json


@dataclass(frozen=True)
class NewEvent:
    type: str
    data: dict[str, Json]
    node: str | None = None
    step: str | None = None
    record: dict[str, Json] | None = None
    """What only the run's record shows of it."""


class ReplyBill(Bill):
    """The bill of a call that gave a reply, which joins the run's record in the same commit."""

    reply: Reply = Field(exclude=True)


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
    open_bill: Callable[[], Bill] | None = None
    """Gives what the model call in flight has used so far. It is charged if the call's own bill never comes."""
    urgent: bool = False
    """Commit soon, though no event waits."""
    counts: dict[str, int] = field(default_factory=dict)
    """What to add to the agent's counters."""
    format: int = 1
    """`FORMAT_2` raises the run's whole tree, in the commit that stores what version 0.1 would misread."""


@dataclass(frozen=True)
class Claim:
    """A step as its task finds it."""

    run: RunRecord
    step: StepRecord
    input: Json
    journal: dict[int, tuple[str, Json]]
    run_input: Json = None
    paused: float = 0
    input_notes: Json = None
    texts: Container[str] = ()
    """The names of the texts that these refer to."""
    secrets: str | None = None
    """Those of its run, encrypted."""
    prices: str | None = None
    """The version of the fleet's prices, if it has any."""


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


@dataclass(frozen=True)
class Echo:
    """An event that a commit hands back to its worker, for `Hooks.on_event`."""

    run: str
    agent: str
    space: str
    cursor: str
    values: list[str]


def millis(seconds: float) -> int:
    return max(round(seconds * 1000), 1 if seconds > 0 else 0)
