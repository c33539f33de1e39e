"""What a task says that it did."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """A task's result in Flower. It holds no prompt and no tool argument."""

    text: str
    failed: bool = False


STALE = Summary("nothing due")
"""The message was late or repeated, or another task has made the commit."""
