"""A Messages API on loopback, for tests that go through the real SDK. Its model is scripted."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

from agentq.errors import describe
from agentq.llm.messages import Message, Part, ProviderBlock, Reply, Text, ToolCall, ToolResult, Usage
from agentq.llm.model import PAUSED, Model, ModelRequest, ToolSpec
from agentq.llm.providers import Claude
from agentq.testing import api_rules, media_rules
from agentq.testing.api_rules import Json

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_KEY = "scripted-model-key"


@dataclass(eq=False)
class Fault(Exception):
    """A failure of one request. Pass it to `MessagesServer.inject`, or script it as an answer.

    `status` answers with that HTTP error. The other kinds start a 200: `error_event` sends an error of that status's
    type after `text`, `early_end` just ends, `disconnect` drops the connection, `hang` sends no more, `html` and
    `bad_json` send what they say. `usage` is what such a reply reports at its start. `paths` names the blocks at fault,
    as in `Fault(400, error_code="media_download_failed", paths=["messages.0.content.1"])`.
    """

    status: int = 529
    kind: Literal["status", "error_event", "early_end", "disconnect", "hang", "html", "bad_json"] = "status"
    text: str = ""
    retry_after: float | None = None
    error_code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    message: str = "An injected failure."
    paths: Sequence[str] = ()
    usage: Usage = field(default_factory=Usage)


class MessagesServer:
    """Serves `model` on loopback, and refuses what the API is documented to refuse. Use it in a `with` block.

    Every reply begins with a thinking block unless `thinking` is False, and `delta_seconds` slows its text down.
    A request of more than `context_tokens`, at four characters a token, is too long. One whose strict tools and output
    schema have more than `grammar_parameters` properties has a grammar that is too large.

        with MessagesServer(ScriptedModel("Hello.")) as server:
            assert Agent("a", model=server.claude()).invoke("Hi.") == "Hello."
    """

    def __init__(
        self,
        model: Model,
        *,
        thinking: bool = True,
        delta_seconds: float = 0,
        context_tokens: int | None = None,
        grammar_parameters: int | None = None,
    ) -> None:
        self.context_tokens = context_tokens
        self.grammar_parameters = grammar_parameters
        self.model = model
        self.thinking = thinking
        self.delta_seconds = delta_seconds
        self.requests: list[Json] = []
        """The body of every request, the refused ones too."""
        self.refusals: list[str] = []
        """The message of each request that broke a rule. Injected faults are not among them."""
        self.open_streams = 0
        self._faults: list[Fault] = []
        self._paused: set[str] = set()
        self._lock = threading.Lock()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.02,), name="messages-server", daemon=True).start()
        return self

    def __exit__(self, *unused: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a worker process here."""
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": _KEY}

    def claude(self, name: str = Claude.name) -> Claude:
        """The real adapter, pointed here."""
        return Claude(name, api_key=_KEY, base_url=self.url)

    def inject(self, *faults: Fault) -> None:
        """The next requests fail like this, one each."""
        with self._lock:
            self._faults += faults

    def _answer(self, request: Json) -> tuple[Reply, list[Json]]:
        with self._lock:
            self.requests.append(request)
        if refusal := self._refusal(request):
            self.refusals.append(refusal.message)
            raise refusal
        with self._lock:
            if self._faults:
                raise self._faults.pop(0)
        try:
            reply = self.model.complete(_model_request(request), _Unheard())
        except Fault:
            raise
        except Exception as error:
            raise Fault(400, message=describe(error)) from None
        blocks = [_block(part) for part in reply.message.parts]
        if self.thinking:
            thought = "The script decides."
            signature = api_rules.signature(request, api_rules.flattened(request), thought)
            blocks.insert(0, {"type": "thinking", "thinking": thought, "signature": signature})
        if reply.stop_reason in PAUSED:
            self._paused.add(api_rules.ending(blocks))
        return reply, blocks

    def _refusal(self, request: Json) -> Fault | None:
        if problem := next(api_rules.problems(request, self._paused), None):
            return Fault(400, message=problem)
        if coded := media_rules.coded_problem(request):
            return Fault(400, message=coded[0], error_code=coded[1], paths=coded[2])
        if self.grammar_parameters is not None and api_rules.enforced_parameters(request) > self.grammar_parameters:
            return Fault(400, message="The compiled grammar is too large. Simplify the schemas.")
        if self.context_tokens and (tokens := media_rules.size_without_files(request) // 4) > self.context_tokens:
            return Fault(400, message=f"prompt is too long: {tokens} tokens > {self.context_tokens} maximum")
        return None


class _Unheard:
    def text(self, delta: str) -> None: ...
    def on_abandon(self, close: Callable[[], object]) -> None: ...


class _Listener(ThreadingHTTPServer):
    request_queue_size = 2048
    owner: MessagesServer

    def server_activate(self) -> None:
        self.connections: set[socket.socket] = set()
        super().server_activate()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def log_message(self, format: str, *args: Any) -> None: ...

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # The caller hung up, as a cancelled or killed worker does.
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        body = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(body) < length:
            raise ConnectionResetError
        try:
            if self.path.partition("?")[0] != "/v1/messages":
                raise Fault(404, message="Not found.")
            if not (self.headers.get("authorization") or self.headers.get("x-api-key")):
                raise Fault(401, message="No key was sent.")
            if len(body) > 32_000_000:
                self.server.owner.refusals.append(problem := "A request holds at most 32 MB.")
                raise Fault(413, message=problem)
            request = json.loads(body)
            reply, blocks = self.server.owner._answer(request)
        except Fault as fault:
            return self._fail(fault)
        if request.get("stream"):
            return self._stream(_events(request["model"], reply, blocks))
        message = _start(request["model"], reply) | {"content": blocks, "stop_reason": reply.stop_reason}
        return self._send(200, "application/json", json.dumps(message))

    def _fail(self, fault: Fault) -> None:
        paths = {"paths": list(fault.paths)} if fault.paths else {}
        details = {"details": {"error_code": fault.error_code} | paths} if fault.error_code else {}
        kind = _ERROR_TYPES.get(fault.status, "api_error")
        error = {"type": "error", "error": {"type": kind, "message": fault.message} | details}
        if fault.kind == "status":
            wait = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
            return self._send(fault.status, "application/json", json.dumps(error), {**fault.headers, **wait})
        if fault.kind == "html":
            return self._send(200, "text/html", "<html><body>A proxy's sign-in page</body></html>")
        if fault.kind == "bad_json":
            return self._send(200, "text/event-stream", 'event: message_start\ndata: {"type": "mess\n\n')
        begun = Reply(message=Message.assistant(fault.text), usage=fault.usage)
        events = list(_events("scripted", begun, [{"type": "text", "text": fault.text}]))[:-3]
        return self._stream(iter(events + [error] * (fault.kind == "error_event")), fault.kind)

    def _send(self, status: int, content_type: str, body: str, headers: Mapping[str, str] = {}) -> None:
        self._head(status, {"content-type": content_type, "content-length": str(len(body.encode())), **headers})
        self.wfile.write(body.encode())

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, events: Iterator[Json], ending: str = "") -> None:
        owner = self.server.owner
        with owner._lock:
            owner.open_streams += 1
        try:
            self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
            for event in events:
                data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
                if owner.delta_seconds and event.get("delta", {}).get("type") == "text_delta":
                    time.sleep(owner.delta_seconds)
            if ending == "hang":
                self.connection.recv(1)
            if ending in ("hang", "disconnect"):
                self.close_connection = True
            else:
                self.wfile.write(b"0\r\n\r\n")
        finally:
            with owner._lock:
                owner.open_streams -= 1


def _start(model: str, reply: Reply) -> Json:
    read, written = reply.usage.cache_read_tokens, reply.usage.cache_write_tokens
    usage = {
        "input_tokens": reply.usage.input_tokens - read - written,
        "output_tokens": reply.usage.output_tokens,
        "cache_read_input_tokens": read or None,
        "cache_creation_input_tokens": written or None,
    }
    identity = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    return identity | {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}


def _events(model: str, reply: Reply, blocks: list[Json]) -> Iterator[Json]:
    yield {"type": "message_start", "message": _start(model, reply)}
    for index, block in enumerate(blocks):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": reply.stop_reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.usage.output_tokens}}
    yield {"type": "message_stop"}


def _pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""

    def split(kind: str, field: str, text: str) -> list[Json]:
        return [{"type": kind, field: text[start : start + 24]} for start in range(0, len(text), 24)]

    match block["type"]:
        case "text":
            return {"text": ""}, split("text_delta", "text", block["text"])
        case "tool_use":
            return {"input": {}}, split("input_json_delta", "partial_json", json.dumps(block["input"]))
        case "thinking":
            signed = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [*split("thinking_delta", "thinking", block["thinking"]), signed]
    return {}, []


def _block(part: Part) -> Json:
    if isinstance(part, ToolCall):
        return {
            "type": "tool_use",
            "id": part.id or f"toolu_{uuid.uuid4().hex[:24]}",
            "name": part.name,
            "input": part.arguments,
        }
    return part.block if isinstance(part, ProviderBlock) else {"type": "text", "text": getattr(part, "text", "")}


def _model_request(request: Json) -> ModelRequest:
    """The request as a scripted model reads it."""
    tool_names = {
        block["id"]: block["name"] for _, block in api_rules.flattened(request) if block["type"] == "tool_use"
    }

    def part(block: Json) -> Part:
        match block["type"]:
            case "text":
                return Text(text=block["text"])
            case "tool_use":
                return ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
            case "tool_result":
                id, text = block["tool_use_id"], "".join(item.get("text", "") for item in api_rules.blocks(block))
                return ToolResult(call_id=id, name=tool_names[id], text=text, is_error=block.get("is_error", False))
        return ProviderBlock(block=block)

    messages = []
    for message in request["messages"]:
        parts = [part(block) for block in api_rules.blocks(message)]
        results: list[Part] = [item for item in parts if isinstance(item, ToolResult)]
        # The media of an error result follow it. With no text among them, the results are still the last message.
        if results and not any(isinstance(item, Text) for item in parts):
            results = parts
        messages += [Message(role="tool", parts=results)] if results else []
        messages += [Message(role=message["role"], parts=parts[len(results) :])] if parts[len(results) :] else []
    choice, config = request.get("tool_choice", {}), request.get("output_config", {})
    return ModelRequest(
        model=request["model"],
        messages=messages,
        system=request.get("system"),
        tools=[
            ToolSpec(tool["name"], tool.get("description", ""), tool["input_schema"])
            for tool in request.get("tools", [])
        ],
        allow_tools=choice.get("type") != "none",
        parallel_calls=not choice.get("disable_parallel_tool_use"),
        output_schema=config.get("format", {}).get("schema"),
        max_tokens=request["max_tokens"],
        effort=config.get("effort"),
    )
