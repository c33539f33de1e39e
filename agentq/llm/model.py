"""What the engine needs from a model provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agentq.errors import ModelError
from agentq.llm.messages import Message, Reply

DEFAULT_MODEL = "claude-sonnet-5-6"
PAUSED = ("pause_turn", "compaction")


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]
    strict: bool = False


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    model: str
    messages: Sequence[Message]
    system: str | None = None
    tools: Sequence[ToolSpec] = ()
    allow_tools: bool = True
    """When False the tools are still described, which keeps the prompt cache, but none may be called."""
    parallel_calls: bool = True
    output_schema: dict[str, Any] | None = None
    max_tokens: int = 16_000
    effort: str | None = None


class ReplyStream(Protocol):
    def text(self, delta: str) -> None:
        """Passes on text as it arrives."""

    def on_abandon(self, close: Callable[[], object]) -> None:
        """`close` is called from another thread if the run is cancelled or the call times out."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def complete(self, request: ModelRequest, stream: ReplyStream) -> Reply:
        """Makes one call, with no retries. Raises `ModelError`. Stop reasons are those of the Messages API."""


def check_stop_reason(reply: Reply, request: ModelRequest) -> None:
    """Raises unless the reply is whole."""
    reason = reply.stop_reason
    if reason in ("end_turn", "stop_sequence", "tool_use", *PAUSED):
        return
    if reason == "max_tokens":
        raise ModelError(
            f"The reply was cut off at max_tokens={request.max_tokens}. Raise the agent's max_tokens.",
            "model_truncated",
        )
    if reason == "model_context_window_exceeded":
        raise ModelError("The conversation has filled the model's context. Compress the history.", "model_truncated")
    if reason == "schema_enforcement_failed":
        raise ModelError("The model's reply did not fit the schema that it was given.", transient=True)
    if reason == "refusal":
        raise ModelError("The model refused to answer (stop reason 'refusal').", "model_refused")
    raise ModelError(f"The model stopped for a reason that agentq does not know: {reason!r}.")
