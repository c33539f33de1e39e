"""Makes one call through the Anthropic SDK."""

import atexit
import os
import socket
import threading
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any

import anthropic
import httpx2
from pydantic_core import from_json

from agentq.errors import ModelError
from agentq.llm.claude import wire
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest, ReplyStream
from agentq.settings import load_provider_variables

MISSING_KEY = "No Anthropic API key was found. Set ANTHROPIC_API_KEY in the worker's environment or in .env."
_TRANSIENT_TYPES = ("api_error", "overloaded_error", "rate_limit_error", "timeout_error")

_clients: dict[tuple[object, ...], anthropic.Anthropic] = {}
_building = threading.Lock()


def complete(request: ModelRequest, stream: ReplyStream, client: anthropic.Anthropic, cache: bool) -> Reply:
    body, prefix = wire.encode(request)
    if cache:
        body["cache_control"] = {"type": "ephemeral"}
    try:
        return wire.decode(_receive(client, body, stream), prefix)
    except anthropic.APIStatusError as error:
        raise _classify(error) from None
    except (anthropic.APIConnectionError, httpx2.TransportError) as error:
        raise ModelError(f"Could not reach the model at {client.base_url.host}: {error}", transient=True) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"The model's reply could not be read: {error!r}", transient=True) from None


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
            spans: Any = None if os.environ.get("ANTHROPIC_OPEN_TELEMETRY") else False
            client = anthropic.Anthropic(
                api_key=api_key, base_url=base_url, max_retries=0, http_client=http, open_telemetry=spans
            )
            atexit.register(client.close)
            if not (client.api_key or client.auth_token or client.credentials):
                client.close()
                raise ModelError(MISSING_KEY, "model_auth")
            _clients[identity] = client
        return _clients[identity]


def _receive(client: anthropic.Anthropic, body: dict[str, Any], stream: ReplyStream) -> dict[str, Any]:
    """Builds the message from raw events. The SDK's own helper fails on a server that leaves out the usage."""
    message: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    inputs: dict[int, str] = {}
    with client.messages.create(**body, stream=True) as events:
        stream.on_abandon(lambda: _hang_up(events.response))
        for received in events:
            event = received.to_dict(warnings=False)
            match event["type"]:
                case "message_start":
                    message = event["message"]
                case "content_block_start":
                    blocks[event["index"]] = event["content_block"]
                case "content_block_delta" if event["delta"]["type"] == "input_json_delta":
                    inputs[event["index"]] = inputs.get(event["index"], "") + event["delta"]["partial_json"]
                case "content_block_delta":
                    _extend(blocks[event["index"]], event["delta"], stream)
                case "message_delta":
                    counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    message |= event["delta"] | {"usage": (message.get("usage") or {}) | counts}
    if not message.get("stop_reason"):
        raise ModelError(
            "The model's stream ended before its reply did. If this lasts, check ANTHROPIC_BASE_URL.", transient=True
        )
    for index, text in inputs.items():
        blocks[index]["input"] = from_json(text or "{}", allow_partial=message["stop_reason"] != "tool_use")
    return message | {"content": list(blocks.values())}


def _extend(block: dict[str, Any], delta: dict[str, Any], stream: ReplyStream) -> None:
    if delta["type"] == "citations_delta":
        block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        return
    for field, piece in delta.items():
        if field != "type" and isinstance(piece, str):
            block[field] = (block.get(field) or "") + piece
    if delta["type"] == "text_delta":
        stream.text(delta["text"])


def _hang_up(response: httpx2.Response) -> None:
    """Closing a response does not wake a thread that is reading it. Shutting its socket down does."""
    if not response.is_closed:
        with suppress(OSError, KeyError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def _classify(error: anthropic.APIStatusError) -> ModelError:
    status, headers = error.status_code, error.response.headers
    # An error in mid-stream has status 200, and only its type tells what it is.
    label = error.type if status == 200 else f"{status} {error.type or ''}".strip()
    reason = f"The model API answered {label}: {error.api_message or error.message[:300]}"
    if (error.error_code or "").endswith("spend_limit_reached"):
        return ModelError(f"{reason} Raise the account's spend limit, then retry the run.", "model_spend_limit")
    transient = error.type in _TRANSIENT_TYPES if status == 200 else status in (408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient):
        return ModelError(reason, transient=True, retry_after=_retry_after(headers))
    if status in (401, 403):
        return ModelError(f"{reason} Check ANTHROPIC_API_KEY.", "model_auth")
    return ModelError(reason, "model_rejected")


def _retry_after(headers: httpx2.Headers) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time()
        return min(max(seconds, 0), 86400)
    return None
