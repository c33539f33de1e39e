"""What the engine needs from a model provider."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from agentq.errors import ModelError
from agentq.llm.messages import Message, Reply, Usage

DEFAULT_MODEL = "claude-sonnet-5-6"
PAUSED = ("pause_turn", "compaction")
WHOLE = ("end_turn", "stop_sequence", "tool_use", *PAUSED)

# No provider has a stable code for this. The Messages API, llama.cpp, OpenAI's gateways and agentq say it so.
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds?.{0,20}context|context.length|request_too_large|document_text_limit"
    r"|filled the model's context",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is told of it. With `strict`, the provider is asked to enforce its schema."""

    name: str
    description: str
    schema: dict[str, Any]
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """All that one model call is given. A `before_model` hook changes it with `dataclasses.replace`."""

    model: str
    """The model's name."""
    messages: Sequence[Message]
    """They begin with a user's turn, and every tool call has its result in the next message."""
    system: str | None = None
    tools: Sequence[ToolSpec] = ()
    allow_tools: bool = True
    """When False the tools are still described, which keeps the prompt cache, but none may be called."""
    parallel_calls: bool = True
    """Whether a reply may make several calls."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema that the reply's text must fit."""
    max_tokens: int = 16_000
    effort: str | None = None
    """How deeply the model thinks, in the provider's words, such as `low` or `high`."""


class ReplyStream(Protocol):
    """How a `Model` talks to the engine while its call goes on."""

    def text(self, delta: str) -> None:
        """Passes on text as it arrives."""

    def on_abandon(self, close: Callable[[], object]) -> None:
        """`close` is called from another thread if the run is cancelled or the call times out."""


@runtime_checkable
class Metered(Protocol):
    """The engine's stream also takes this. One that a user's model wraps it in may not."""

    def used(self, usage: Usage) -> None:
        """What the call has used so far, which is billed if it gives no reply."""


@runtime_checkable
class Reasoning(Protocol):
    """The engine's stream takes this too, and a wrapper may not."""

    def reasoning(self, delta: str) -> None:
        """Passes on the model's thinking as it arrives."""


class Model(Protocol):
    """Any object with these two members can be an agent's `model`.

    It may also have two more, as text. `provider` says whose `ProviderBlock`s it reads, and it is sent no others.
    `account` is anything that tells one account from another, which then have their own pauses and rates. Only a digest
    of it is stored.
    """

    @property
    def name(self) -> str:
        """What prices and rate limits know it by."""

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Makes one call, with no retries. Raises `ModelError`. Stop reasons are those of the Messages API."""


class UnusableReply(ModelError):
    """The provider answered, so it is not down, but another try may give a better reply."""

    def __init__(self, message: str) -> None:
        super().__init__(message, transient=True)


def is_too_long(error: ModelError) -> bool:
    """Whether the call failed because the request does not fit the model."""
    return not error.transient and bool(_TOO_LONG.search(error.message))


def check_stop_reason(reply: Reply, request: ModelRequest) -> None:
    """Raises unless the reply is whole."""
    if reply.stop_reason not in WHOLE:
        error = _not_whole(reply, request)
        error.message = f"{error.message} {reply.stop_detail}".strip()
        raise error


def _not_whole(reply: Reply, request: ModelRequest) -> ModelError:
    reason = reply.stop_reason
    # llama.cpp gives this reason for a full context too.
    if reason == "max_tokens" and 0 < reply.usage.output_tokens < request.max_tokens // 2:
        return ModelError(
            f"The reply was cut off after {reply.usage.output_tokens} tokens, short of max_tokens={request.max_tokens}"
            ", so the conversation has probably filled the model's context. Compress the history.",
            "model_truncated",
        )
    if reason == "max_tokens":
        return ModelError(
            f"The reply was cut off at max_tokens={request.max_tokens}. Raise the agent's max_tokens.",
            "model_truncated",
        )
    if reason == "model_context_window_exceeded":
        return ModelError("The conversation has filled the model's context. Compress the history.", "model_truncated")
    if reason == "schema_enforcement_failed":
        return UnusableReply("The model's reply did not fit the schema that it was given.")
    if reason == "refusal":
        return ModelError("The model refused to answer (stop reason 'refusal').", "model_refused")
    return ModelError(f"The model stopped for a reason that agentq does not know: {reason!r}.")
