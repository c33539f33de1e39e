"""Receives OTLP over HTTP on loopback."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    began: int
    ended: int
    attributes: dict
    resource: dict
    text: str


def _plain(attributes):
    def value(held):
        kind = held.WhichOneof("value")
        return [value(item) for item in held.array_value.values] if kind == "array_value" else getattr(held, kind)

    return {attribute.key: value(attribute.value) for attribute in attributes}


def _spans(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                name=span.name,
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                failed=span.status.code == span.status.STATUS_CODE_ERROR,
                began=span.start_time_unix_nano,
                ended=span.end_time_unix_nano,
                attributes=_plain(span.attributes),
                resource=_plain(group.resource.attributes),
                text=str(span),
            )


@contextmanager
def collecting():
    """Gives its address, and the list that it adds spans to."""
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            spans.extend(_spans(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *unused):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", spans
        finally:
            server.shutdown()
