"""Where models get their keys, and how a key is kept out of errors."""

from collections.abc import Iterable

from agentq.core import masking
from agentq.errors import ModelError
from agentq.llm.chat_model import ChatModel
from agentq.llm.model import Model
from agentq.llm.omissions import Unsendable
from agentq.llm.providers import Claude


def read_from_environment(models: Iterable[Model]) -> list[str]:
    """The providers of those that were given no key. A `ChatModel` with a server of its own may need none."""
    return sorted(
        {
            model.provider
            for model in models
            if (isinstance(model, Claude) and model.client is None and not model.api_key)
            or (isinstance(model, ChatModel) and isinstance(model.model, str) and not (model.api_key or model.base_url))
        }
    )


def hide(error: Exception, *keys: object) -> None:
    """A provider may quote the key that it refuses, and a model's key need not be among the run's secrets."""
    if not isinstance(error, ModelError):
        return
    masked = masking.Mask(key for key in keys if isinstance(key, str)).text
    if (message := masked(error.message)) != error.message:
        error.message, error.args = message, (message, error.code)
        error.__suppress_context__, error.__cause__ = True, None
    if isinstance(error, Unsendable):
        error.reasons = {place: masked(reason) for place, reason in error.reasons.items()}
