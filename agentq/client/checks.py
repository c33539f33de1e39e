"""Checks the plain arguments of a client's calls. `submission.py` checks a job."""

import re

from agentq.core import limits
from agentq.core.budget import Budget, measures
from agentq.errors import InvalidInput, encodable

PAGE_LIMIT = 1000


def text(value: object, field: str) -> str:
    """An id or a name to look up."""
    if not isinstance(value, str):
        example = f' Pass "{value}".' if type(value) is int and 0 <= value < 10**9 else ""
        raise InvalidInput(f"{field} must be a string, as agentq gave it, and it is {value!r:.60}.{example}", field)
    return encodable(value)


def who(by: str | None) -> str | None:
    if by is None or (isinstance(by, str) and by.strip() and len(by) <= limits.KEY_LENGTH and by.isprintable()):
        return by
    raise InvalidInput(
        f"by={by!r:.60} names nobody. Give a user's name or id, as 1 to {limits.KEY_LENGTH} printable characters.", "by"
    )


def page(limit: object, after: object = None) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= PAGE_LIMIT:
        raise InvalidInput(f"limit must be from 1 to {PAGE_LIMIT}.", "limit")
    # A thread of version 0.1 has a negative place.
    if after is not None and not (isinstance(after, str) and re.fullmatch(r"-?[0-9]{1,15}", after)):
        raise InvalidInput(f"{after!r:.40} is not a cursor. Pass the `next` of the page before.", "after")


def top_up(budget: object) -> dict[str, int]:
    """Gives its measures."""
    if not isinstance(budget, Budget):
        raise InvalidInput(f"top_up takes Budget(tokens=...) or Budget(usd=...), and got {budget!r:.60}.", "budget")
    return measures(budget)
