import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentq import Agent, Context, RunFailed
from tests.support.waiting import PATIENCE, until


def held(ctx: Context, text: str) -> str:
    return ctx.ask("Go on?") if text == "hold" else text


def echoing(name="echo", **options):
    """An agent that gives its input back, or for the input "hold" waits for an answer and gives that."""
    return Agent(name, strategy=held, **options)


def release(run, answer="released"):
    run.answer(until(run.pending)[0].id, answer)


def last_results(request):
    return " | ".join(result.text for result in request.messages[-1].tool_results)


def has_results(message):
    return message.tool_results


def failure_of(run):
    with pytest.raises(RunFailed) as caught:
        run.result(PATIENCE)
    return caught.value


def waits_for(run, words):
    """Gives the reason, once the run has one with these words."""
    return until(lambda: [reason for reason in run.info().waiting_for if words in reason], f"a wait for {words!r}")[0]


def keys_of(client):
    store = client._core.store
    prefix = f"{store.key.namespace}:"
    return {key.decode().removeprefix(prefix) for key in store.redis.scan_iter(f"{prefix}*", count=5000)}


@contextmanager
def serving(answer):
    """Gives the address of a server whose `answer(path, headers, body)` gives a status and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            status, headers = answer(self.path, dict(self.headers), body)
            self.send_response(status)
            for name, value in (headers | {"content-length": "0"}).items():
                self.send_header(name, value)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *unused): ...

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
