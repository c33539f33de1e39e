"""Makes one call through the Anthropic SDK."""

import atexit
import json
import os
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import anthropic
import httpx2

from agentq.core.codec import digest
from agentq.errors import ModelError
from agentq.llm.claude import events, refusals
from agentq.llm.claude.wire import Block, Exchange
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest, ReplyStream
from agentq.settings import load_provider_variables

MISSING_KEY = "No Anthropic API key was found. Set ANTHROPIC_API_KEY in the worker's environment or in .env."

_clients: dict[tuple[object, ...], anthropic.Anthropic] = {}
_building = threading.Lock()
# Only the API can tell that a set of schemas is too large to enforce, so each process asks once.
_too_large_grammars: deque[str] = deque(maxlen=256)


def complete(request: ModelRequest, stream: ReplyStream, client: anthropic.Anthropic, cache: bool) -> Reply:
    exchange = Exchange(request)
    grammar = exchange.enforced and digest(str(client.base_url), request.model, exchange.enforced)
    if grammar not in _too_large_grammars:
        try:
            return _send(exchange, stream, client, cache)
        except anthropic.APIStatusError as error:
            if not (grammar and refusals.grammar_is_too_large(error)):
                raise refusals.classify(error, exchange) from None
            _too_large_grammars.append(grammar)
    exchange = Exchange(request, enforce=False)
    try:
        return _send(exchange, stream, client, cache)
    except anthropic.APIStatusError as error:
        raise refusals.classify(error, exchange) from None


def shared_client(api_key: str | None, base_url: str | None) -> anthropic.Anthropic:
    """One client for each process and account, since a client is slow to build and holds the connections."""
    variables = (os.environ.get(name) for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"))
    identity = (os.getpid(), api_key, base_url, *variables)
    with _building:
        if identity not in _clients:
            load_provider_variables()
            # The worker's concurrency bounds the connections. The engine does the retries, without holding a worker.
            http = anthropic.DefaultHttpxClient(limits=httpx2.Limits(max_keepalive_connections=100))
            # The engine makes the span of a call, and one from the SDK too would count its tokens twice.
            spans: Any = None if _sdk_traces() else False
            client = anthropic.Anthropic(
                api_key=api_key, base_url=base_url, max_retries=0, http_client=http, open_telemetry=spans
            )
            atexit.register(client.close)
            if not (client.api_key or client.auth_token or client.credentials):
                client.close()
                raise ModelError(MISSING_KEY, "model_auth")
            _clients[identity] = client
        return _clients[identity]


def warm_up(api_key: str | None, base_url: str | None) -> None:
    """Builds the client, and the part of it that the SDK imports at its first use."""
    with suppress(Exception):  # A call meets the same problem, and its run reports it.
        _ = shared_client(api_key, base_url).messages


def _send(exchange: Exchange, stream: ReplyStream, client: anthropic.Anthropic, cache: bool) -> Reply:
    body: dict[str, Any] = exchange.body | ({"cache_control": {"type": "ephemeral"}} if cache else {})
    try:
        with client.messages.create(**body, stream=True) as received:
            stream.on_abandon(lambda: _hang_up(received.response))
            return exchange.reply(events.assemble(_events(received), stream))
    except (anthropic.APIConnectionError, httpx2.RequestError) as error:
        raise ModelError(f"Could not reach the model at {client.base_url.host}: {error}", transient=True) from None
    except anthropic.WorkloadIdentityError as error:
        reason = f"No token for the model API could be had: {error}"
        raise ModelError(reason, "model_auth", transient=(error.status_code or 0) >= 500) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"The model's reply could not be read: {error!r}", transient=True) from None


def _events(received: anthropic.Stream[Any]) -> Iterator[Block]:
    """The stream's events as plain JSON. Building the SDK's objects would be a quarter of the cost of reading them."""
    if _sdk_traces():  # Its span is filled in from those objects.
        yield from (event.to_dict(warnings=False) for event in received)
        return
    for sent in anthropic.Stream.raw_events(received.response):
        if sent.event == "error":
            raise _error_in_stream(sent.data, received.response)
        if sent.data and sent.event not in (None, "ping"):
            yield json.loads(sent.data)


def _error_in_stream(data: str, response: httpx2.Response) -> anthropic.APIStatusError:
    body: object = data
    with suppress(ValueError):
        body = json.loads(data)
    return anthropic.APIStatusError(data, response=response, body=body)


def _sdk_traces() -> bool:
    return bool(os.environ.get("ANTHROPIC_OPEN_TELEMETRY"))


def _hang_up(response: httpx2.Response) -> None:
    """Closing a response does not wake a thread that is reading it. Shutting its socket down does."""
    if not response.is_closed:
        with suppress(OSError, KeyError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
