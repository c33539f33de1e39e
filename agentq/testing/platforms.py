"""How the Messages API differs where Bedrock or Vertex serves it, as far as the SDK's clients show."""

import base64
import json
import re
import struct
import zlib
from urllib.parse import unquote

from agentq.testing.api_rules import Json
from agentq.testing.faults import Fault, error_body


class Direct:
    pattern = re.compile(r"/v1/messages(\?.*)?")
    id_header = "request-id"
    stream_type = "text/event-stream"

    def serves(self, path: str) -> bool:
        return bool(self.pattern.fullmatch(path))

    def request(self, path: str, body: Json) -> Json:
        """The body as the API itself would have it."""
        return body

    def error(self, fault: Fault, request_id: str) -> Json:
        return error_body(fault, request_id)

    def frame(self, event: Json) -> bytes:
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


class Vertex(Direct):
    pattern = re.compile(r".*/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/(.+):(streamR|r)awPredict")

    def request(self, path: str, body: Json) -> Json:
        if "model" in body or "anthropic_version" not in body:
            raise Fault(400, message="The body needs anthropic_version, and takes no model.")
        return body | {"model": unquote(self.pattern.sub(r"\1", path))}

    def error(self, fault: Fault, request_id: str) -> Json:
        return {"error": {"code": fault.status, "message": fault.message}}


class Bedrock(Vertex):
    pattern = re.compile(r"/model/(.+)/invoke(-with-response-stream)?")
    id_header = "x-amzn-requestid"
    stream_type = "application/vnd.amazon.eventstream"

    def request(self, path: str, body: Json) -> Json:
        return super().request(path, body) | {"stream": path.endswith("stream")}

    def error(self, fault: Fault, request_id: str) -> Json:
        return {"message": fault.message}

    def frame(self, event: Json) -> bytes:
        if event["type"] != "error":
            chunk = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
            return _aws_event({":message-type": "event", ":event-type": "chunk"}, chunk)
        kinds = {"invalid_request_error": "validationException", "rate_limit_error": "throttlingException"}
        kind = kinds.get(event["error"]["type"], "serviceUnavailableException")
        return _aws_event(
            {":message-type": "exception", ":exception-type": kind}, {"message": event["error"]["message"]}
        )


def at(path: str) -> Direct:
    return next((cloud for cloud in (Bedrock(), Vertex()) if cloud.serves(path)), Direct())


def _aws_event(headers: dict[str, str], payload: Json) -> bytes:
    """Two lengths and their checksum, the headers, the payload, and a checksum of it all. Type 7 is a string."""
    named = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(named) + len(body), len(named))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + named + body
    return message + struct.pack(">I", zlib.crc32(message))
