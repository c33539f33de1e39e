"""`Claude`. Naming one imports no SDK."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentq.core.codec import digest
from agentq.errors import ConfigError
from agentq.llm.claude.options import Options
from agentq.llm.messages import Reply
from agentq.llm.model import DEFAULT_MODEL, ModelRequest, ReplyStream

if TYPE_CHECKING:
    from agentq.llm.claude.clients import SdkClient

ANTHROPIC = "anthropic"

# What tells one of the SDK's clients from another, and is the same in every process. Tokens come and go.
_ACCOUNT = ("base_url", "api_key", "aws_region", "aws_profile", "aws_access_key", "region", "project_id")
_SELLERS = {"AnthropicBedrock": "aws", "AnthropicBedrockMantle": "aws", "AnthropicVertex": "google"}


@dataclass(frozen=True)
class Claude:
    """A model behind the Messages API. The key and address default to the SDK's own variables.

        Claude("claude-opus-5-6", server_tools=[{"type": "web_search_20250305", "name": "web_search"}])
        Claude("us.anthropic.claude-sonnet-4-6", client=AnthropicBedrock(aws_region="us-east-1"))
        Claude("my-model", base_url="http://localhost:8080", api_key="unused", cache=False)

    Raises `ConfigError` for options that could never be sent, or that contradict each other.
    """

    name: str = DEFAULT_MODEL
    _: KW_ONLY
    api_key: str | None = field(default=None, repr=False)
    """In place of `ANTHROPIC_API_KEY`."""
    base_url: str | None = None
    """In place of `ANTHROPIC_BASE_URL`, for a gateway or a local server."""
    cache: bool = True
    """Whether to ask for prompt caching."""
    client: object = field(default=None, repr=False)
    """One of the SDK's synchronous clients, in place of `api_key` and `base_url`. Its own retries are not used."""
    params: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """More parameters for every request, under the API's names, such as `stop_sequences` or `metadata`."""
    server_tools: Sequence[Mapping[str, Any]] = field(default=(), repr=False, hash=False)
    """Tools that the API runs, as it defines them. An entry with no `type` adds to the agent's tool of that name."""
    betas: Sequence[str] = field(default=(), repr=False, hash=False)
    """Names for the `anthropic-beta` header."""
    batch: bool = field(default=False, repr=False)
    """Whether its calls go through Message Batches, which cost half as much and may take up to a day each."""

    def __post_init__(self) -> None:
        _ = self._options
        if self.client is None:
            return
        if "SyncAPIClient" not in self._client_classes:
            raise ConfigError(
                f"client= takes one of the Anthropic SDK's synchronous clients, not this {type(self.client).__name__}. "
                "Use Anthropic, AnthropicBedrock or AnthropicVertex, even if your nodes are async."
            )
        if self.api_key or self.base_url:
            raise ConfigError("A client has its own key and address. Give api_key and base_url to it, not to Claude.")
        if self.batch and (self._seller or "AnthropicFoundry" in self._client_classes):
            raise ConfigError(f"{type(self.client).__name__} has no Message Batches. Leave out batch=True.")

    @property
    def provider(self) -> str:
        """Whose private blocks it reads."""
        return ANTHROPIC

    @cached_property
    def account(self) -> str | None:
        """A digest that tells its account from others, or None for the environment's."""
        if self.client is not None:
            own: str | None = digest([str(getattr(self.client, name, None)) for name in _ACCOUNT])
        else:
            given = {"ANTHROPIC_API_KEY": self.api_key, "ANTHROPIC_BASE_URL": self.base_url}
            unusual = [value if value != os.environ.get(name) else None for name, value in given.items()]
            own = digest(*unusual) if any(unusual) else None
        return digest(own, "batch") if self.batch else own  # Batches have limits of their own.

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Makes one call, with no retries after a failure. Raises `ModelError`."""
        if self.batch:
            raise ConfigError("Only a run can wait for a Message Batch. Give Claude(batch=True) to the agent itself.")
        from agentq.llm.claude import adapter

        return adapter.complete(request, stream, self._sdk_client(), self._options)

    @cached_property
    def _options(self) -> Options:
        return Options.of(self.params, self.server_tools, self.betas, self.cache)

    @cached_property
    def _client_classes(self) -> list[str]:
        return [kind.__name__ for kind in type(self.client).__mro__]

    @cached_property
    def _seller(self) -> str | None:
        """Who bills its calls, as the price data names them."""
        return next((_SELLERS[kind] for kind in self._client_classes if kind in _SELLERS), None)

    def _sdk_client(self) -> SdkClient:
        from agentq.llm.claude import clients

        return clients.shared(self.api_key, self.base_url) if self.client is None else clients.adopted(self.client)


def warm_up(model: Claude) -> None:
    """Loads the SDK, which takes seconds, if it has been given any setting.

    An agent that never calls a model still names the default one, and its worker then has no use for the SDK.
    """
    if model.client is not None or model.api_key or any(name.startswith("ANTHROPIC_") for name in os.environ):
        from agentq.llm.claude import adapter  # noqa: F401

        with suppress(Exception):  # A call meets the same problem, and its run reports it.
            _ = model._sdk_client().messages  # The SDK imports this part at its first use.
