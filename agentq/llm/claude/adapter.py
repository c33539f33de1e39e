"""Makes one call through the Anthropic SDK."""

import json
import socket
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import anthropic
import httpx2

from agentq.core.codec import digest
from agentq.errors import ModelError
from agentq.llm.claude import clients, events, refusals
from agentq.llm.claude.options import Block, Options
from agentq.llm.claude.refusals import Refusal
from agentq.llm.claude.wire import Exchange
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest, ReplyStream

# Only the API can tell that a set of schemas is too large to enforce, so each process asks once.
_too_large_grammars: deque[str] = deque(maxlen=256)


def complete(request: ModelRequest, stream: ReplyStream, client: anthropic.Anthropic, options: Options) -> Reply:
    exchange = Exchange(request, options)
    grammar = exchange.enforced and digest(str(client.base_url), request.model, exchange.enforced)
    if grammar in _too_large_grammars:
        exchange = exchange.unenforced()

    def send(exchange: Exchange) -> Reply:
        try:
            return _send(exchange, stream, client)
        except Refusal as refusal:
            if grammar and refusal.finds_grammar_too_large:
                _too_large_grammars.append(grammar)
            raise

    return negotiate(exchange, send)


def negotiate(exchange: Exchange, send: Callable[[Exchange], Reply]) -> Reply:
    """Sends it again without what the API refuses and a call can do without. `send` raises `Refusal`."""
    while True:
        try:
            return send(exchange)
        except Refusal as refusal:
            if exchange.enforced and refusal.finds_grammar_too_large:
                exchange = exchange.unenforced()
            elif exchange.container and refusal.finds_container_gone:
                exchange = exchange.in_new_container()
            else:
                raise refusals.classify(refusal, exchange) from None


def _send(exchange: Exchange, stream: ReplyStream, client: anthropic.Anthropic) -> Reply:
    # Only the API itself is known to place the conversation's cache mark.
    body = exchange.marked(automatic=isinstance(client, anthropic.Anthropic))
    # The SDK refuses an argument that it does not know, and the API may be newer than it is.
    extra = {name: body.pop(name) for name in exchange.options.fields if name in body}
    with refusals.translated(client):
        received = client.messages.create(
            **body, stream=True, extra_body=extra or None, extra_headers=exchange.options.headers or None
        )
    request_id = refusals.request_id(received.response.headers)
    try:
        with refusals.translated(client), received:
            stream.on_abandon(lambda: _hang_up(received.response))
            message = events.assemble(_events(received, client), stream)
            return exchange.reading.reply(message, request_id)
    except ModelError as error:
        raise refusals.traced(error, request_id) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        unreadable = ModelError(f"The model's reply could not be read: {error!r}", transient=True)
        raise refusals.traced(unreadable, request_id) from None


def _events(received: anthropic.Stream[Any], client: object) -> Iterator[Block]:
    """The stream's events as plain JSON. Building the SDK's objects would be a quarter of the cost of reading them."""
    # The SDK's span is filled in from those objects, and Bedrock's stream has a framing of its own.
    if clients.sdk_traces() or isinstance(client, anthropic.AnthropicBedrock):
        yield from (event.to_dict(mode="json", warnings=False) for event in received)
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


def _hang_up(response: httpx2.Response) -> None:
    """Closing a response does not wake a thread that is reading it. Shutting its socket down does."""
    if not response.is_closed:
        with suppress(OSError, KeyError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
