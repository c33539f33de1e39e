"""One trace for each run.

No process lives as long as a run. So the ids of a run's span are derived from the run, its steps name that span as
their parent wherever they execute, and the span itself is sent once the run has ended. No span holds a prompt, an
argument or an error's text.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.util.types import AttributeValue

from agentq.core.telemetry import attached, is_tracing, sdk_tracer
from agentq.errors import RunFailed
from agentq.llm.endpoints import Endpoint
from agentq.llm.messages import Reply
from agentq.llm.model import ModelRequest
from agentq.store.records import Claim
from agentq.store.schema import RunRecord, Status

_tracer = trace.get_tracer("agentq")
_PROVIDERS = {"google": "gcp.gemini", "bedrock": "aws.bedrock", "azure": "azure.ai.openai"}
_NANOSECONDS_PER_MILLISECOND = 1_000_000
_current_run: ContextVar[RunRecord | None] = ContextVar("current_run", default=None)


@contextmanager
def step_span(claim: Claim) -> Iterator[Callable[[str, bool], None]]:
    """Gives a function that takes the step's summary, and whether it failed."""
    run, step = claim.run, claim.step
    if step.kind == "notice" or not is_tracing():
        with attached(_submitter(run) if run.trace else context.Context()):
            yield lambda summary, failed: None
        return
    name = step.name
    attributes = _about(run)
    attributes |= {"agentq.step.id": step.id, "agentq.node": step.node, "agentq.attempt": step.attempt}
    if step.kind == "tool":
        tool = name.removeprefix("tool.")
        name = f"execute_tool {tool}"
        attributes |= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": claim.input["call"].get("id", ""),
        }
    with attached(_inside(run)), _span(name, SpanKind.INTERNAL, attributes) as span:

        def conclude(summary: str, failed: bool) -> None:
            # What follows a colon may be the details that only Flower was asked to show.
            span.set_attribute("agentq.outcome", summary.partition(":")[0])
            if failed:
                _fail(span, f"{step.kind}_error")

        token = _current_run.set(run)
        try:
            yield conclude
        finally:
            _current_run.reset(token)


@contextmanager
def model_span(request: ModelRequest, endpoint: Endpoint) -> Iterator[Callable[[Reply], None]]:
    """Gives a function that takes the reply."""
    run = _current_run.get()
    provider = endpoint.named_provider or ("anthropic" if "claude" in request.model else "custom")
    attributes = _about(run) if run else {}
    attributes |= {
        "gen_ai.operation.name": "chat",
        # The conventions name a provider by the API that is spoken, whoever serves it.
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": request.model,
        "gen_ai.request.max_tokens": request.max_tokens,
    }
    if type(endpoint.model).__module__.startswith("agentq.llm."):
        attributes["gen_ai.request.stream"] = True
    if request.output_schema is not None:
        attributes["gen_ai.output.type"] = "json"
    with _span(f"chat {request.model}", SpanKind.CLIENT, attributes) as span:
        yield lambda reply: span.set_attributes(_replied(reply))


def send_run_span(run: RunRecord) -> None:
    """Sends the span of a run that has ended."""
    if not (run.ended and is_tracing()):
        return
    tracer = copy.copy(sdk_tracer())
    tracer.id_generator = _RunIds.of(run)
    attributes = _invocation(run) | {
        "gen_ai.usage.input_tokens": int(run.usage.get("input_tokens", 0)),
        "gen_ai.usage.output_tokens": int(run.usage.get("output_tokens", 0)),
        "agentq.run.status": run.status.value,
    }
    began = run.created * _NANOSECONDS_PER_MILLISECOND
    span = tracer.start_span(_name(run), _submitter(run), attributes=attributes, start_time=began)
    if run.status is Status.FAILED and run.error:
        _fail(span, run.error.code)
    span.end(run.ended * _NANOSECONDS_PER_MILLISECOND)


@dataclass(frozen=True)
class _RunIds:
    """Stands in for the SDK's generator of random ids."""

    trace_id: int
    span_id: int

    @classmethod
    def of(cls, run: RunRecord) -> "_RunIds":
        # Not the run's id itself: a UUID has fixed bits, which would skew sampling by ratio.
        bits = sha256(f"{run.id} {run.created}".encode()).digest()
        return cls(int.from_bytes(bits[:16]), int.from_bytes(bits[16:24]))

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


def _inside(run: RunRecord) -> context.Context:
    """The context of the run's span, with the sampling decision that the span will get."""
    outer, ids = _submitter(run), _RunIds.of(run)
    parent = trace.get_current_span(outer).get_span_context()
    trace_id = parent.trace_id or ids.trace_id
    verdict = sdk_tracer().sampler.should_sample(outer, trace_id, _name(run), SpanKind.INTERNAL, _invocation(run))
    sampled = verdict.decision.is_sampled()
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
    span = trace.NonRecordingSpan(trace.SpanContext(trace_id, ids.span_id, True, flags, parent.trace_state))
    return trace.set_span_in_context(span, outer)


def _submitter(run: RunRecord) -> context.Context:
    return propagate.extract(run.trace, context.Context())


@contextmanager
def _span(name: str, kind: SpanKind, attributes: Mapping[str, AttributeValue]) -> Iterator[Span]:
    """A suspension is no `Exception`, so it leaves the span's status alone."""
    with _tracer.start_as_current_span(
        name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except Exception as error:
            _fail(span, error.code if isinstance(error, RunFailed) else type(error).__name__)
            raise


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _name(run: RunRecord) -> str:
    return f"invoke_agent {run.agent}"


def _about(run: RunRecord) -> dict[str, AttributeValue]:
    thread = {"gen_ai.conversation.id": run.thread} if run.thread else {}
    return {"gen_ai.agent.name": run.agent, "agentq.run.id": run.id, **thread}


def _invocation(run: RunRecord) -> dict[str, AttributeValue]:
    return _about(run) | {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": run.model}


def _replied(reply: Reply) -> dict[str, AttributeValue]:
    return {
        "gen_ai.response.finish_reasons": [reply.stop_reason],
        "gen_ai.usage.input_tokens": reply.usage.input_tokens,
        "gen_ai.usage.output_tokens": reply.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": reply.usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": reply.usage.cache_write_tokens,
        # The conventions' earlier name for it, which many backends still read.
        "gen_ai.usage.cache_creation.input_tokens": reply.usage.cache_write_tokens,
    }
