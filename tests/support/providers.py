"""Loopback stand-ins for the providers behind `ChatModel`. The SDKs are real, and the model is scripted."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentq import ChatModel, Message, Reply
from agentq.testing import Fault
from tests.support import dialects

KEY = "stand-in-key"
AWS = {
    "AWS_ACCESS_KEY_ID": "stand-in",
    "AWS_SECRET_ACCESS_KEY": KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PROVIDERS = {
    "openai-chat": (dialects.Chat(), "my-model"),
    "openai": (dialects.Responses(), "gpt-5.4"),
    "google": (dialects.Gemini(), "gemini-3.1-pro-preview"),
    "bedrock": (dialects.Bedrock(), "us.anthropic.claude-sonnet-4-6"),
    "ollama": (dialects.Chat(), "qwen3:8b"),
}


class ProviderServer(ThreadingHTTPServer):
    """It has the members of a `MessagesServer` that tests read, and takes the same `Fault`s as scripted answers."""

    request_queue_size = 256

    def __init__(self, provider, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider
        self.dialect, self.name = PROVIDERS[provider]
        self.url = f"http://127.0.0.1:{self.server_port}{self.dialect.suffix}"
        self.connections = set()
        self.begin(model)

    def begin(self, model):
        self.model, self.streams = model, set()
        self.requests, self.headers, self.refusals = [], [], []

    @property
    def open_streams(self):
        return len(self.streams)

    def chat_model(self, name=None, **options):
        # boto sends a Bedrock API key over HTTPS alone, so there the requests are signed with the keys in AWS.
        given = {"base_url": self.url, "api_key": None if self.provider == "bedrock" else KEY}
        return ChatModel(f"{self.provider}:{name or self.name}", **given | options)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *unused):
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Unheard:
    def text(self, delta): ...


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *unused): ...

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):  # The caller hung up.
            super().handle()
        self.server.connections.discard(self.connection)
        self.server.streams.discard(self)

    def do_POST(self):
        server, dialect, path = self.server, self.server.dialect, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(body)
        server.headers.append(self.headers)
        if not path.endswith(dialect.path):
            return self._fail(Fault(404, message="Not found."))
        try:
            request = dialect.read(path, body)
        except Fault as refusal:
            server.refusals.append(refusal.message)
            return self._fail(refusal)
        try:
            content, ending = dialect.stream(server.model.complete(request, _Unheard()))
        except Fault as fault:
            return self._fail(fault)
        return self._stream(content + ending)

    def _fail(self, fault):
        dialect = self.server.dialect
        if fault.kind == "status":
            body, headers = dialect.error(fault)
            wait = {} if fault.retry_after is None else {"retry-after": f"{fault.retry_after:g}"}
            return self._send(fault.status, "application/json", json.dumps(body), {**headers, **fault.headers, **wait})
        if fault.kind == "html":
            return self._send(200, "text/html", "<html><body>A proxy's sign-in page</body></html>", {})
        if fault.kind == "bad_json":
            return self._send(200, dialect.content_type, 'data: {"type": "mess\n\n', {})
        content, _ = dialect.stream(Reply(message=Message.assistant(fault.text)))
        return self._stream(content + [dialect.error_event(fault)] * (fault.kind == "error_event"), fault.kind)

    def _send(self, status, content_type, body, headers):
        self._head(status, {"content-type": content_type, "content-length": str(len(body.encode())), **headers})
        self.wfile.write(body.encode())

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, events, ending=""):
        self.server.streams.add(self)
        self._head(200, {"content-type": self.server.dialect.content_type, "transfer-encoding": "chunked"})
        for data in map(self.server.dialect.encode, events):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if ending == "hang":
            self.connection.recv(1)
        if ending in ("hang", "disconnect"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
        self.server.streams.discard(self)
