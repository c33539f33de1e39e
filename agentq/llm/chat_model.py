"""`ChatModel`. Naming one imports no SDK."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from importlib.util import find_spec
from typing import Any, Protocol

from agentq.core.codec import digest
from agentq.errors import ConfigError, to_install
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest, ReplyStream

_SPEC = re.compile(r"[a-z][a-z0-9/-]*:\S+")
_NOT_PARAMS = {
    "max_tokens": "Budgets reckon with it, so give it to the agent: Agent(..., max_tokens=...).",
    "max_retries": "agentq retries without holding a worker. The setting is model_retries.",
    "tool_choice": "Each call decides that, as in ctx.llm.call(tools='required').",
}


class PydanticAIModel(Protocol):
    """An instance of `pydantic_ai.models.Model`."""

    @property
    def model_name(self) -> str: ...
    @property
    def system(self) -> str: ...
    @property
    def base_url(self) -> str | None: ...


@dataclass(frozen=True, eq=False)
class ChatModel:
    """A model of OpenAI, Gemini, Bedrock, Ollama or any provider that Pydantic AI has. It needs the extra `models`.

    Give its name as `provider:name`. `openai:` speaks the Responses API, and `openai-chat:` speaks Chat Completions,
    as compatible servers do. For any other set-up, give one of Pydantic AI's own model objects.

        ChatModel("openai-chat:my-model", base_url="http://localhost:8080/v1", params={"temperature": 0})

    Raises:
        ConfigError: If the extra is not installed, or an argument cannot be used.
    """

    model: str | PydanticAIModel
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    """In place of the provider's own address."""
    api_key: str | None = field(default=None, repr=False)
    """In place of the provider's variable, such as `OPENAI_API_KEY`."""
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Pydantic AI's model settings, such as `temperature`, `seed` or `extra_body`."""

    def __post_init__(self) -> None:
        if isinstance(self.model, str):
            if not _SPEC.fullmatch(self.model):
                raise ConfigError(
                    f"ChatModel({self.model!r:.100}) needs a provider and a name, as in 'openai:NAME', 'google:NAME' "
                    "or 'bedrock:NAME'. For a compatible server, write 'openai-chat:NAME' and give base_url."
                )
            if find_spec("pydantic_ai") is None:
                raise ConfigError(f"ChatModel needs the `models` extra. {to_install('models')}")
        elif not hasattr(self.model, "request_stream") or isinstance(self.model, type):
            raise ConfigError("ChatModel takes a name such as 'openai:NAME', or an instance of a Pydantic AI model.")
        elif self.base_url is not None or self.api_key is not None:
            raise ConfigError("A Pydantic AI model has its own address and key. Give them to its provider.")
        # An SDK takes an empty one for none, and would then bill the worker's own account for a tenant's run.
        if self.api_key is not None and not (isinstance(self.api_key, str) and re.fullmatch("[!-~]+", self.api_key)):
            raise ConfigError("ChatModel's api_key must be text, not empty, with no space or line break in it.")
        if self.base_url is not None and not re.match(r"https?://[^\s/]", str(self.base_url)):
            raise ConfigError("ChatModel's base_url must begin with http:// or https://.")
        if not isinstance(self.params, Mapping):
            raise ConfigError("ChatModel's params must be a dict, as in params={'temperature': 0}.")
        for name in _NOT_PARAMS.keys() & self.params.keys():
            raise ConfigError(f"ChatModel's params cannot have {name}. {_NOT_PARAMS[name]}")

    @property
    def name(self) -> str:
        """Without its provider. Prices and rate limits know it by this."""
        return self.model.partition(":")[2] if isinstance(self.model, str) else self.model.model_name

    @property
    def provider(self) -> str:
        """Such as `openai`, `google` or `bedrock`."""
        if isinstance(self.model, str):
            return re.sub("-(chat|responses)$", "", self.model.partition(":")[0])
        return self.model.system

    @property
    def account(self) -> str:
        """A digest that tells its account from others."""
        if isinstance(self.model, str):
            return digest(self.provider, self.base_url, self.api_key)
        from agentq.llm.chat import connections  # Its model has loaded the library already.

        return digest(self.provider, self.model.base_url, connections.key_of(self.model))

    @property
    def _seller(self) -> str:
        """Its price is looked up under this provider alone, so that a local model has none in place of a wrong one."""
        return self.provider

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Makes one call, with no retries after a failure. Raises `ModelError`."""
        from agentq.llm.chat import adapter, connections

        connection = connections.connect(self.model, self.base_url, self.api_key)
        return adapter.complete(request, stream, connection, self.account, self.params)


def warm_up(model: ChatModel) -> None:
    """Loads the SDKs, which takes seconds."""
    from agentq.llm.chat import adapter, connections  # noqa: F401

    if isinstance(model.model, str):
        connections.load(model.model.partition(":")[0])
