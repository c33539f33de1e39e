"""What a line of control carries from node to node. These shapes are stored."""

from typing import Literal

from pydantic import Field

from agentq.core.codec import Json, Stored, T, ValueType
from agentq.core.signals import Misfit
from agentq.errors import describe
from agentq.llm.messages import ToolResult
from agentq.store.schema import Record


class Options(Record):
    """What a subgraph may change, and what reverts when it finishes. None means the agent's own."""

    model: str | None = None
    tools: list[str] | None = None
    max_tokens: int | None = None
    effort: str | None = None


class Scope(Record):
    head: str | None = None
    storage: dict[str, Stored] = Field(default_factory=dict)
    system: str | None = None
    options: Options = Field(default_factory=Options)
    agent: str | None = None
    """The agent that the run was last handed to, for a fork to begin as."""


class Cursor(Record):
    """Where a line of control stands.

    start: about to enter the graph at `node`.  before, after: on either side of the node, with its input or output.
    running: the node has `value` as its input.
    """

    phase: Literal["start", "before", "running", "after"]
    node: str
    value: Stored
    scope: Scope
    frames: list[Options] = Field(default_factory=list)
    """For each graph that was entered, the options to go back to."""
    children: int = 0
    """How many ids it has given out."""


class Handoff(Record):
    to: str
    input: Json
    results: list[ToolResult]
    """Those of the calls among which it was made. They have yet to join the history."""


class Outcome(Record):
    """What a node or a branch ends with. `leaves` names the subgraph whose error hook supplied the value."""

    value: Stored
    scope: Scope
    leaves: str | None = None
    handoff: Handoff | None = None
    """The node was ended by it, and has no value."""


def load(kind: ValueType[T], stored: Stored, what: str) -> T:
    """Raises `Misfit`, since a value that was stored by other code may no longer fit its type."""
    try:
        return kind.load(stored)
    except (Exception, SystemExit) as error:  # A validator may raise anything.
        raise Misfit(f"{what} is no longer a valid {kind.name}: {describe(error)}") from None
