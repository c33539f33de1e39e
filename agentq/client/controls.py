"""What all controls share."""

from agentq.core import limits
from agentq.errors import InvalidInput


def who(by: str | None) -> str | None:
    """Checks a control's `by`."""
    if by is None or (isinstance(by, str) and by.strip() and len(by) <= limits.KEY_LENGTH and by.isprintable()):
        return by
    raise InvalidInput(
        f"by={by!r:.60} names nobody. Give a user's name or id, as 1 to {limits.KEY_LENGTH} printable characters.", "by"
    )
