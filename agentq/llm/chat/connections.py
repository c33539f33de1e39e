"""Builds Pydantic AI's models, with one client for each process and account."""

import importlib
import inspect
import os
import weakref
from contextlib import suppress
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from agentq.errors import ModelError
from agentq.llm.chat import failures, loop
from agentq.llm.clients import ClientCache
from agentq.settings import load_provider_variables

_VARIABLES = {"google": ("GOOGLE_", "GEMINI_"), "bedrock": ("AWS_",)}
_MOST_NAMES = 32


class Connection:
    """One account at one provider."""

    def __init__(self, provider: Provider[Any] | None, kind: str = "", models: dict[str, Model] | None = None) -> None:
        self._provider = provider
        self._kind = kind
        self._models = models or {}
        if provider and _is_boto(provider):
            # boto has no setting for this in a request. The first handler with an answer decides whether it retries.
            provider.client.meta.events.register_first("needs-retry.bedrock-runtime", _never, unique_id="agentq")

    def model(self, name: str) -> Model:
        if model := self._models.get(name):
            return model
        if not (self._kind and (provider := self._provider)):
            raise ModelError(
                f"This ChatModel was given a model object, so it cannot switch to {name!r}. "
                "Give it a name such as 'openai:NAME', or put both models in a Fallback.",
                "model_rejected",
            )
        try:
            model = infer_model(f"{self._kind}:{name}", lambda _: provider)
        except (UserError, ImportError) as error:
            raise failures.of_setup(error, self._kind) from None
        if len(self._models) < _MOST_NAMES:
            self._models[name] = model
        return model


_connections: ClientCache[Connection] = ClientCache()


def connect(model: Any, base_url: str | None, api_key: str | None) -> Connection:
    """`model` is a name with its provider, or a model whose client is the user's to close."""
    if not isinstance(model, str):
        return Connection(model.provider, models={model.model_name: model})
    kind = model.partition(":")[0]
    return _connections.get((kind, base_url, api_key), lambda: _open(kind, base_url, api_key))


def load(kind: str) -> None:
    """Imports a provider's SDK. It builds no client, since boto may then ask the network for credentials."""
    with suppress(ValueError, ImportError):  # A call meets the same problem, and its run reports it.
        infer_provider_class(kind)
        importlib.import_module(f"pydantic_ai.models.{kind.partition('-')[0]}")


def key_of(model: Any) -> str | None:
    """The key that a model sends, where its SDK shows it."""
    client = getattr(model, "client", None)
    key = getattr(getattr(client, "_api_client", client), "api_key", None)
    return key if isinstance(key, str) else None


def keys_in_environment(model: Model) -> list[str]:
    names = model.provider.credential_env_vars if model.provider else ()
    return [os.environ.get(name, "") for name in (*names, "AWS_BEARER_TOKEN_BEDROCK")]


def _open(kind: str, base_url: str | None, api_key: str | None) -> Connection:
    family = kind.partition("-")[0]
    load_provider_variables(_VARIABLES.get(family, (f"{family.upper()}_",)))
    given = {name: value for name, value in (("base_url", base_url), ("api_key", api_key)) if value}
    try:
        provider = _provider_with(kind, given) if given else infer_provider(kind)
    except ModelError:
        raise
    except Exception as error:
        raise failures.of_setup(error, kind) from None
    connection = Connection(provider, kind)
    weakref.finalize(connection, _close, provider, os.getpid()).atexit = False
    return connection


def _provider_with(kind: str, given: dict[str, str]) -> Provider[Any]:
    provider = infer_provider_class(kind)
    if untaken := given.keys() - inspect.signature(provider).parameters.keys():
        raise ModelError(
            f"The provider {kind!r} takes no {' or '.join(sorted(untaken))}. "
            f"Build a Pydantic AI model with a {provider.__name__}, and give that to ChatModel.",
            "model_rejected",
        )
    return provider(**given)


def _close(provider: Provider[Any], pid: int) -> None:
    async def close() -> None:
        async with provider:  # Leaving it closes the HTTP client that it made.
            if _is_boto(provider):
                provider.client.close()

    if os.getpid() == pid:
        loop.submit(close())


def _is_boto(provider: Provider[Any]) -> bool:
    return type(provider.client).__module__ == "botocore.client"


def _never(**unused: object) -> bool:
    return False
