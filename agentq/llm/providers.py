"""The models that ship with agentq. Naming one imports no SDK."""

import os
from dataclasses import KW_ONLY, dataclass, field

from agentq.core.codec import digest
from agentq.llm.messages import Reply
from agentq.llm.model import DEFAULT_MODEL, ModelRequest, ReplyStream


@dataclass(frozen=True)
class Claude:
    """A model behind the Messages API. The key and address default to the SDK's own variables.

    Example: `Claude("my-model", base_url="http://localhost:8080", api_key="unused", cache=False)`.
    """

    name: str = DEFAULT_MODEL
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    """In place of `ANTHROPIC_API_KEY`."""
    base_url: str | None = None
    """In place of `ANTHROPIC_BASE_URL`, for a gateway or a local server."""
    cache: bool = True
    """Whether to ask for prompt caching."""

    @property
    def provider(self) -> str:
        """Whose private blocks it reads."""
        return "anthropic"

    @property
    def account(self) -> str | None:
        """A digest that tells its account from others, or None for the environment's."""
        return digest(self.api_key, self.base_url) if self.api_key or self.base_url else None

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Makes one call, with no retries after a failure. Raises `ModelError`."""
        from agentq.llm.claude import adapter

        return adapter.complete(request, stream, adapter.shared_client(self.api_key, self.base_url), self.cache)


def warm_up(model: Claude) -> None:
    """Loads the SDK, which takes seconds, if it has been given any setting.

    An agent that never calls a model still names the default one, and its worker then has no use for the SDK.
    """
    if model.api_key or any(name.startswith("ANTHROPIC_") for name in os.environ):
        from agentq.llm.claude import adapter

        adapter.warm_up(model.api_key, model.base_url)
