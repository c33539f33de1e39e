"""The SDK's clients: those that agentq builds, and those that users give."""

import os
import weakref
from typing import Any

import anthropic
import httpx2

from agentq.errors import ModelError
from agentq.llm.clients import ClientCache
from agentq.settings import load_provider_variables

SdkClient = anthropic.Anthropic

_MISSING_KEY = "No Anthropic API key was found. Set ANTHROPIC_API_KEY in the worker's environment or in .env."
_EMPTY_KEY = "Claude was given an empty api_key. Give it a key, or None to use the worker's ANTHROPIC_API_KEY."

_shared: ClientCache[anthropic.Anthropic] = ClientCache()
_adopted: weakref.WeakKeyDictionary[Any, anthropic.Anthropic] = weakref.WeakKeyDictionary()


def shared(api_key: str | None, base_url: str | None) -> anthropic.Anthropic:
    """One client for each process and account, since a client is slow to build and holds the connections."""
    variables = (os.environ.get(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"))
    return _shared.get((api_key, base_url, *variables), lambda: _build(api_key, base_url))


def adopted(client: Any) -> anthropic.Anthropic:
    """A copy of a user's client, on the same connections. The clients of Bedrock and Vertex have the same methods."""
    if client not in _adopted:  # Two threads may each make a copy, which does no harm.
        _adopted[client] = client.with_options(**_left_to_the_engine())
    return _adopted[client]


def sdk_traces() -> bool:
    return bool(os.environ.get("ANTHROPIC_OPEN_TELEMETRY"))


def _build(api_key: str | None, base_url: str | None) -> anthropic.Anthropic:
    load_provider_variables()
    # The worker's concurrency bounds the connections.
    http = anthropic.DefaultHttpxClient(limits=httpx2.Limits(max_keepalive_connections=100))
    client = anthropic.Anthropic(api_key=api_key, base_url=base_url, http_client=http, **_left_to_the_engine())
    weakref.finalize(client, http.close)
    if not (client.api_key or client.auth_token or client.credentials):
        raise ModelError(_EMPTY_KEY if api_key == "" else _MISSING_KEY, "model_auth")
    return client


def _left_to_the_engine() -> dict[str, Any]:
    """It retries without holding a worker. It also makes a call's span, and a second would count the tokens twice."""
    return {"max_retries": 0} if sdk_traces() else {"max_retries": 0, "open_telemetry": False}
