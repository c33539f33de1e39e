"""What the planners share of a person's review."""

from collections.abc import Callable
from typing import Any

from agentq import ReadContext
from agentq.core.callables import Callback

NeedsReview = bool | Callable[[Any], object] | Callable[[ReadContext, Any], object]
"""Whether a person reviews each plan, or a test that says which."""


def as_test(review: NeedsReview, value: str) -> Callable[[ReadContext, Any], bool]:
    if isinstance(review, bool):
        return lambda ctx, plan: review
    test = Callback(review, "review=", value, plain=True)
    return lambda ctx, plan: bool(test(ctx, plan))


def sent_back(reason: str) -> str:
    """What the model is told."""
    return f"A person sent the plan back, so none of it was carried out. Plan again. {reason}".strip()
