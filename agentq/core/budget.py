"""A cap on what model calls may cost."""

import math
from dataclasses import dataclass
from typing import Literal

from agentq.errors import InvalidInput

MICRO = 1_000_000
# Lua's JSON keeps 14 digits.
_MOST = 10**13
FAILS_WHEN_SPENT = "fails"
"""It is kept among a budget's caps, so it goes wherever they do."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A cap on what a run's or a batch's model calls may use: tokens (input and output together), US dollars, or both.

    Give it to an agent, to `submit` or to `submit_many`. Dollars need a model whose price is known. Raises
    `InvalidInput` if neither amount is above 0.

        client.submit("research", topic, budget=Budget(usd=0.50))
    """

    tokens: int | None = None
    usd: float | None = None
    when_spent: Literal["wait", "fail"] = "wait"
    """What a run does at a model call once it is spent: tell its webhook and wait for `top_up`, on no worker, or
    fail with the code `budget_spent`. A top-up leaves this as it was."""

    def __post_init__(self) -> None:
        given = [(amount, unit) for amount, unit in ((self.tokens, 1), (self.usd, MICRO)) if amount is not None]
        if not given or not all(
            isinstance(amount, int | float) and 0 < amount * unit <= _MOST for amount, unit in given
        ):
            raise InvalidInput(
                f"A budget needs tokens (above 0, up to {_MOST:,}) or usd (above 0, up to {_MOST // MICRO:,}).",
                "budget",
            )
        if self.when_spent not in ("wait", "fail"):
            raise InvalidInput(f"when_spent={self.when_spent!r:.40} is not a choice. Use 'wait' or 'fail'.", "budget")


def measures(budget: Budget) -> dict[str, int]:
    """The budget in the whole numbers that Redis counts."""
    amounts = {"tokens": budget.tokens, "microdollars": budget.usd and round(budget.usd * MICRO, 3)}
    amounts[FAILS_WHEN_SPENT] = 1 if budget.when_spent == "fail" else None
    return {measure: math.ceil(amount) for measure, amount in amounts.items() if amount is not None}
