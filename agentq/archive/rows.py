"""What passes between the archive and the rest. This module needs no extra. Times are milliseconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentq.core.codec import Json

Row = Mapping[str, Json]
"""Values by column. See `tables`."""
GroupKind = Literal["thread", "batch"]
Dimension = Literal["tenant", "agent", "model", "day"]
Group = tuple[str | None, ...]
"""A value for each dimension that usage is summed by."""

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


@dataclass(frozen=True)
class RunCopy:
    """One run as the analysts' tables and the lists have it."""

    id: str
    sequence: int
    row: Row
    indexes: Sequence[str]
    model_calls: Sequence[Row]
    tool_calls: Sequence[Row]


@dataclass(frozen=True)
class GroupCopy:
    """A thread or a batch as the lists have it."""

    kind: GroupKind
    id: str
    tenant: str | None
    """Its digest."""
    position: int
    fields: Mapping[str, str]


@dataclass(frozen=True)
class Selection:
    """The runs that are in all of these indexes, and were created from `since` on and before `until`."""

    indexes: Sequence[str] = ()
    since: int | None = None
    until: int | None = None


@dataclass(frozen=True)
class UsageQuery:
    by: Sequence[Dimension]
    since: int | None = None
    until: int | None = None
    tenant: str | None = None
    agent: str | None = None


@dataclass
class Sums:
    """Figures by group. They are `runs`, `model_calls`, `unpriced_calls`, `cost_usd` and those in `TOKENS`."""

    groups: dict[Group, dict[str, float]] = field(default_factory=dict)

    def add(self, group: Group, figures: Mapping[str, float]) -> None:
        sums = self.groups.setdefault(group, {})
        for name, amount in figures.items():
            sums[name] = sums.get(name, 0) + amount

    def merge(self, other: "Sums") -> None:
        for group, figures in other.groups.items():
            self.add(group, figures)


def run_owner(id: str, sequence: int) -> str:
    """Names a run's raw keys. An id can be used again, so it is not enough."""
    return f"run {id} {sequence}"


def group_owner(kind: GroupKind, id: str) -> str:
    return f"{kind} {id}"


def folder_owner(folder: str) -> str:
    return f"folder {folder}"
