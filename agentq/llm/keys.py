"""Keeps API keys out of errors. A provider may quote the key that it refuses, which need not be a run's secret."""

from agentq.core import masking
from agentq.errors import ModelError
from agentq.llm.omissions import Unsendable


def hide(error: Exception, *keys: object) -> None:
    """Changes the error in place, and drops its cause if that may quote a key too."""
    if not isinstance(error, ModelError):
        return
    masked = masking.Mask(key for key in keys if isinstance(key, str)).text
    if (message := masked(error.message)) != error.message:
        error.message, error.args = message, (message, error.code)
        error.__suppress_context__, error.__cause__ = True, None
    if isinstance(error, Unsendable):
        error.reasons = {place: masked(reason) for place, reason in error.reasons.items()}
