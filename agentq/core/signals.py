"""How a step stops short of a result. None is an `Exception`, so each passes through a user's `except Exception`."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

RECHECK_SECONDS = 2
"""How soon a step looks again for code that fits it, or for a tool server that is away."""

WaitCode = Literal[
    "sleep", "person", "child_run", "start_time", "retry", "suspect", "misfit", "tool_server", "callback", "task",
    "budget", "model_pause", "rate_limit", "tool_cap", "tenant_cap", "batch_window", "webhook_cap", "worker",
    "archive", "paused", "message_batch",
]  # fmt: skip
"""Why a step waits. It is stored beside the sentence, which is for people alone."""


class Signal(BaseException):
    pass


@dataclass(eq=False)
class Park(Signal):
    """Enter this step again after a delay, or once its budgets have room for `wants`."""

    code: WaitCode
    delay: float
    reason: str
    tally: Literal["failures", "setbacks"] | None = None
    wants: Mapping[str, int] | None = None
    pause_model: str | None = None
    model: str | None = None
    """The model in whose line it waits for its turn, however long the delay."""
    cost: float | None = None
    """The milliseconds of that model's rate that its call will take."""
    has_choice: bool = False
    """It has another model to go to, so it leaves that line if this one fails."""


class Misfit(Park):
    """The run does not fit this worker's code. It is held until a worker that fits takes it."""

    def __init__(self, problem: str) -> None:
        super().__init__("misfit", RECHECK_SECONDS, f"held for code that fits: {problem}")
        self.problem = problem


class NotRun(Park):
    """A tool's server is known not to have run the call, so even a tool that runs at most once is called again."""

    def __init__(self, reason: str, delay: float = RECHECK_SECONDS) -> None:
        super().__init__("tool_server", delay, reason)


class Abandoned(Signal):
    """The step is no longer this attempt's to commit."""


def back_off(tries: int, first: float = 0.5, longest: float = 60) -> float:
    return min(first * 2.0 ** min(tries, 30), longest) * random.uniform(0.75, 1)
