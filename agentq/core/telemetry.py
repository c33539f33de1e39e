"""Sets up the export of traces, and passes a trace's context on. The latter needs no OpenTelemetry SDK."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, propagate, trace

log = logging.getLogger("agentq")


def set_up() -> None:
    """Called in a worker's main process. Forked children inherit the result."""
    # A host that has set up tracing keeps its own.
    if (names := _exporter_names()) and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        try:
            _export_to(names)
        except ImportError as error:
            log.warning("Traces are not exported: %s. Install agentq's `otel` extra, which has OTLP over HTTP.", error)


def _exporter_names() -> list[str]:
    def otlp(option: str) -> str:
        return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{option}") or os.getenv(f"OTEL_EXPORTER_OTLP_{option}", "")

    asked = os.getenv("OTEL_TRACES_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "")
    by_protocol = {"otlp": "otlp_proto_grpc" if otlp("PROTOCOL") == "grpc" else "otlp_proto_http"}
    return [by_protocol.get(name, name) for name in asked.lower().replace(",", " ").split() if name != "none"]


def _export_to(names: list[str]) -> None:
    from importlib.metadata import entry_points

    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in set(names) - installed.names:
        raise ImportError(f"no exporter named {name!r} is installed")
    resource = Resource.create({"service.name": "agentq"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    for name in names:
        provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    trace.set_tracer_provider(provider)


def is_tracing() -> bool:
    """Whether this process has an SDK that records spans."""
    return hasattr(sdk_tracer(), "id_generator")


def flush(**unused: object) -> None:
    """For a process that ends without running its exit handlers, as a prefork child does."""
    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush()


def carrier() -> dict[str, str]:
    """The submitter's trace context, to be kept with the run."""
    fields: dict[str, str] = {}
    propagate.inject(fields)
    return fields


@contextmanager
def continuing(headers: Mapping[str, Any]) -> Iterator[None]:
    """Runs submitted inside join the trace that a request's headers name, unless this process is in a span."""
    current = context.get_current()
    in_span = trace.get_current_span().get_span_context().is_valid
    texts = {name: value for name, value in headers.items() if isinstance(value, str)}
    with attached(current if in_span else propagate.extract(texts, current)):
        yield


@contextmanager
def attached(wanted: context.Context) -> Iterator[None]:
    token = context.attach(wanted)
    try:
        yield
    finally:
        context.detach(token)


def sdk_tracer() -> Any:
    """The SDK's own object once there is one. A tracer that was made earlier stays a proxy for it."""
    return trace.get_tracer("agentq")
