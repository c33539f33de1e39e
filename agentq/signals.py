"""How a step stops short of a result. None is an `Exception`, so each passes through a user's `except Exception`."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from agentq.store.records import Child

HOLD_SECONDS = 2
HELD = "held for code that fits: "


class Signal(BaseException):
    pass


@dataclass(eq=False)
class Suspend(Signal):
    """Start these steps, and enter this one again when all have ended."""

    children: Sequence[Child]
    in_sequence: bool = False


@dataclass(eq=False)
class Park(Signal):
    """Enter this step again after a delay, or once its budgets have room for `wants`."""

    delay: float
    reason: str
    tally: Literal["failures", "setbacks"] | None = None
    wants: Mapping[str, int] | None = None
    pause_model: str | None = None


class Misfit(Park):
    """The run does not fit this worker's code. It is held, and offered again until a worker that fits takes it."""

    def __init__(self, problem: str) -> None:
        # Workers take messages in turn, so at a fixed delay a step would keep meeting the same one.
        super().__init__(HOLD_SECONDS * random.uniform(0.25, 1), HELD + problem)
        self.problem = problem


class Abandoned(Signal):
    """The step is no longer this attempt's to commit."""


def back_off(tries: int, first: float = 0.5, longest: float = 60) -> float:
    return min(first * 2.0 ** min(tries, 30), longest) * random.uniform(0.75, 1)
