"""A Messages API on loopback, for tests that go through the real SDK. Its model is scripted."""

import json
import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from agentq.errors import describe
from agentq.llm.messages import Message, Reply
from agentq.llm.model import PAUSED, Model
from agentq.llm.providers import Claude
from agentq.testing import api_json, api_rules, batches, media_rules, platforms, recorded
from agentq.testing.api_rules import Json
from agentq.testing.faults import Fault, error_body

_KEY = "scripted-model-key"


class MessagesServer:
    """Serves `model` on loopback, and refuses what the API is documented to refuse. Use it in a `with` block.

    Every reply begins with a thinking block unless `thinking` is False, and `delta_seconds` slows its text down.
    A request of more than `context_tokens`, at four characters a token, is too long. One whose strict tools and output
    schema have more than `grammar_parameters` properties has a grammar that is too large. It also answers the SDK's
    clients for Bedrock and Vertex, given `url` as their `base_url`. A Message Batch ends when it is first asked after,
    unless `hold_batches` leaves that to `server.batches[n].end()`.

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
        hold_batches: bool = False,
    ) -> None:
        self.hold_batches = hold_batches
        self.batches: list[batches.ServedBatch] = []
        """The Message Batches that it has taken. Their requests join `requests` as they are answered."""
        self.context_tokens = context_tokens
        self.grammar_parameters = grammar_parameters
        self.model = model
        self.thinking = thinking
        self.delta_seconds = delta_seconds
        self.requests: list[Json] = []
        """The body of every request, the refused ones too. A `system` that is a list of blocks also reads as text."""
        self.headers: list[dict[str, str]] = []
        """The headers of each of those, by their names in lower case."""
        self.refusals: list[str] = []
        """The message of each request that broke a rule. Injected faults are not among them."""
        self.open_streams = 0
        self._faults: defaultdict[batches.Call | None, list[Fault]] = defaultdict(list)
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

    def inject(self, *faults: Fault, batch_call: batches.Call | None = None) -> None:
        """The next requests fail like this, one each, in a Message Batch too.

        With `batch_call`, such as `"create"` or `"results"`, the next calls of that kind on batches fail instead. One
        whose `kind` is not `status` takes effect, and only its answer is cut off.
        """
        with self._lock:
            self._faults[batch_call] += faults

    def _next_fault(self, batch_call: batches.Call | None = None) -> Fault | None:
        with self._lock:
            return self._faults[batch_call].pop(0) if self._faults[batch_call] else None

    def _batch_answer(self, call: batches.Call, path: str, body: bytes, headers: dict[str, str]) -> str:
        if call != "create":
            return batches.read(self.batches, call, path, batches.key_of(headers), self.url, self.hold_batches)
        if problem := batches.problem_of(given := json.loads(body)):
            self.refusals.append(problem)
            raise Fault(400, message=problem)
        self.batches.append(batch := batches.ServedBatch(given["requests"], headers, self._whole_answer))
        return batches.described(batch, self.url)

    def _whole_answer(self, request: Json, headers: dict[str, str]) -> Json:
        return api_json.whole(request["model"], *self._answer(request, headers))

    def _answer(self, request: Json, headers: dict[str, str]) -> tuple[Reply, list[Json]]:
        with self._lock:
            self.requests.append(recorded.of(request))
            self.headers.append(headers)
        if refusal := self._refusal(request):
            self.refusals.append(refusal.message)
            raise refusal
        if fault := self._next_fault():
            raise fault
        try:
            reply = self.model.complete(api_json.model_request(request), _Unheard())
        except Fault:
            raise
        except Exception as error:
            raise Fault(400, message=describe(error)) from None
        blocks = [api_json.block_of(part) for part in reply.message.parts]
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
        self._request_id = f"req_{uuid.uuid4().hex[:24]}"
        self._platform = platforms.at(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        batch_call = batches.call_at(self.command, self.path)
        try:
            if not (batch_call or (self.command == "POST" and self._platform.serves(self.path))):
                raise Fault(404, message="Not found.")
            if not batches.key_of(headers):
                raise Fault(401, message="No key was sent.")
            if batch_call:
                return self._serve_batch(batch_call, body, headers)
            if len(body) > 32_000_000:
                self.server.owner.refusals.append(problem := "A request holds at most 32 MB.")
                raise Fault(413, message=problem)
            request = self._platform.request(self.path, json.loads(body))
            reply, blocks = self.server.owner._answer(request, headers)
        except Fault as fault:
            return self._fail(fault)
        if request.get("stream"):
            return self._stream(api_json.events(request["model"], reply, blocks))
        return self._send(200, "application/json", json.dumps(api_json.whole(request["model"], reply, blocks)))

    def do_GET(self) -> None:
        self.do_POST()

    def _serve_batch(self, call: batches.Call, body: bytes, headers: dict[str, str]) -> None:
        owner = self.server.owner
        if (fault := owner._next_fault(call)) and fault.kind == "status":
            raise fault
        answer = owner._batch_answer(call, self.path, body, headers)
        if not fault:
            return self._send(200, "application/binary" if call == "results" else "application/json", answer)
        self._head(200, {"content-type": "application/json", "content-length": str(len(answer))})
        self.wfile.write(answer[: len(answer) * 3 // 4].encode())
        if fault.kind == "hang":
            self.connection.recv(1)
        self.close_connection = True
        return None

    def _fail(self, fault: Fault) -> None:
        if fault.kind == "status":
            wait = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
            error = self._platform.error(fault, self._request_id)
            return self._send(fault.status, "application/json", json.dumps(error), {**fault.headers, **wait})
        if fault.kind == "html":
            return self._send(200, "text/html", "<html><body>A proxy's sign-in page</body></html>")
        if fault.kind == "bad_json":
            return self._send(200, "text/event-stream", 'event: message_start\ndata: {"type": "mess\n\n')
        begun = Reply(message=Message.assistant(fault.text), usage=fault.usage)
        events = list(api_json.events("scripted", begun, [{"type": "text", "text": fault.text}]))[:-3]
        events += [error_body(fault, self._request_id)] if fault.kind == "error_event" else []
        return self._stream(iter(events), fault.kind)

    def _send(self, status: int, content_type: str, body: str, headers: Mapping[str, str] = {}) -> None:
        self._head(status, {"content-type": content_type, "content-length": str(len(body.encode())), **headers})
        self.wfile.write(body.encode())

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {self._platform.id_header: self._request_id, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, events: Iterator[Json], ending: str = "") -> None:
        owner = self.server.owner
        with owner._lock:
            owner.open_streams += 1
        try:
            self._head(200, {"content-type": self._platform.stream_type, "transfer-encoding": "chunked"})
            for event in events:
                data = self._platform.frame(event)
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
