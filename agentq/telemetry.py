"""Traces and log context. Without an OpenTelemetry SDK the spans cost almost nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import propagate, trace

from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest
from agentq.settings import Settings
from agentq.store.records import Claim

current_step: ContextVar[tuple[str, str] | None] = ContextVar("current_step", default=None)
_tracer = trace.get_tracer("agentq")


def set_up_worker(settings: Settings) -> None:
    """Called once in a worker's main process, after Celery has set up logging."""


def carrier() -> dict[str, str]:
    """The submitter's trace context, to be kept with the run."""
    fields: dict[str, str] = {}
    propagate.inject(fields)
    return fields


@contextmanager
def log_context(run: str, step: str) -> Iterator[None]:
    token = current_step.set((run, step))
    try:
        yield
    finally:
        current_step.reset(token)


@contextmanager
def step_span(claim: Claim) -> Iterator[None]:
    with _tracer.start_as_current_span(claim.step.name, propagate.extract(claim.run.trace)):
        yield


@contextmanager
def model_span(request: ModelRequest) -> Iterator[Callable[[Reply], None]]:
    with _tracer.start_as_current_span(f"chat {request.model}") as span:
        yield lambda reply: span.set_attribute("gen_ai.usage.input_tokens", reply.usage.input_tokens)
