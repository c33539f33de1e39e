"""An MCP server behind a gateway that fails in every way. The model must be told truly whether each call ran."""

import json
import socket
import threading
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentq import Agent, McpTools
from agentq.testing import ScriptedModel, call
from tests.support.waiting import PATIENCE, until

DONE = {"content": [{"type": "text", "text": "done"}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(405)

    def do_DELETE(self):
        self.answer(200)

    def do_POST(self):
        self.message, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        method, session = self.message["method"], self.headers["mcp-session-id"]
        if method == "initialize":
            server.sessions.add(session := uuid.uuid4().hex)
            about = {"name": "test", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
            self.reply({"result": result}, {"mcp-session-id": session})
        elif session not in server.sessions:
            self.answer(server.no_session if session else 400, "No valid session id")
        elif "id" not in self.message:
            self.answer(202)
        elif method == "tools/list":
            self.reply(server.pages[self.message.get("params", {}).get("cursor")])
        else:
            self.call(self.message["params"]["name"])

    def call(self, name):
        server = self.server
        if server.refusals:
            return self.answer(*server.refusals.pop(0))
        server.ran.append(name)
        if name == "slow":
            server.go_on.wait(PATIENCE)
        elif server.failures:
            until(lambda: "slow" in server.ran or not server.with_slow)
            return server.failures.pop(0)(self)
        return self.reply({"result": server.result})

    def reply(self, body, headers=None):
        text = json.dumps({"jsonrpc": "2.0", "id": self.message["id"]} | body)
        self.answer(200, text, {"content-type": "application/json"} | (headers or {}))

    def answer(self, status, text="", headers=None):
        self.send_response(status)
        for name, value in ({"content-length": len(text)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *unused): ...


def page(*names, cursor=None):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    return {"result": {"tools": tools} | ({} if cursor is None else {"nextCursor": cursor})}


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sessions, server.ran, server.refusals, server.failures = set(), [], [], []
        server.no_session, server.result, server.pages = 404, DONE, {None: page("pay", "slow")}
        server.go_on, server.with_slow = threading.Event(), False
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.go_on.set()
        server.shutdown()


@pytest.fixture
def calling(local, server):
    """`calling(*names, **options)` gives a run that calls these tools at once, on a connection that is open."""
    opened = []

    def start(*names, before=lambda: None, **options):
        opened.append(tools := McpTools(server.url, **options))
        tools.list_tools()
        before()
        model = ScriptedModel([call(name) for name in names], "Done.")
        return local(Agent("a", tools=[tools], model=model)).submit("a", "Go.")

    yield start
    for tools in opened:
        tools.close()


def results(run):
    run.result(PATIENCE)
    return [(result.is_error, result.text) for result in run.history()[2].tool_results]


def hang_up(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)


FAILURES = {
    "500": lambda handler: handler.answer(500),
    "502": lambda handler: handler.answer(502),
    "bare 503": lambda handler: handler.answer(503),
    "504": lambda handler: handler.answer(504),
    "202": lambda handler: handler.answer(202),
    "a page": lambda handler: handler.answer(200, "<html>", {"content-type": "text/html"}),
    "broken JSON": lambda handler: handler.answer(200, '{"jsonrpc', {"content-type": "application/json"}),
    "a short body": lambda handler: handler.answer(200, "{", {"content-type": "application/json", "content-length": 9}),
    "an empty stream": lambda handler: handler.answer(200, "", {"content-type": "text/event-stream"}),
    "a dropped socket": hang_up,
}


@pytest.mark.parametrize("status", [404, 400])
def test_a_call_on_a_session_that_has_expired_runs_once_on_a_new_one(server, calling, status):
    server.no_session = status

    run = calling("pay", at_most_once=True, before=server.sessions.clear)

    assert (results(run), server.ran) == ([(False, "done")], ["pay"])


@pytest.mark.parametrize("at_most_once", [True, False])
def test_a_call_that_is_turned_away_for_now_waits_and_uses_up_no_try(server, calling, at_most_once):
    server.refusals = [(status, "", {"retry-after": "0.1"}) for status in (503, 429, 503)]

    assert (results(calling("pay", at_most_once=at_most_once)), server.ran) == ([(False, "done")], ["pay"])


def test_a_call_that_is_refused_for_good_is_told_as_not_run(server, calling):
    server.refusals = [(403,)]

    ((is_error, text),) = results(calling("pay"))

    assert (is_error, "status 403, and did not run it" in text, server.ran) == (True, True, [])


@pytest.mark.parametrize("failure", FAILURES)
def test_a_call_that_may_have_run_is_told_as_unknown_and_not_repeated(server, calling, failure):
    server.failures = [FAILURES[failure]]

    ((is_error, text),) = results(calling("pay", at_most_once=True))

    assert (is_error, "Whether it took effect is unknown" in text, server.ran) == (True, True, ["pay"])


def test_a_server_that_dies_while_it_streams_its_answer_is_not_taken_for_one_that_was_never_reached(server, calling):
    def die(handler):
        server.shutdown()
        server.socket.close()
        # The id makes the SDK try to resume the stream, and that connection is refused.
        handler.answer(200, "id: 1\nretry: 1\ndata:\n\n", {"content-type": "text/event-stream"})

    server.failures.append(die)
    run = calling("pay", at_most_once=True)
    until(lambda: run.info().waiting_for or run.info().status == "succeeded")

    assert "not available" not in str(run.info().waiting_for)
    ((is_error, text),) = results(run)
    assert is_error and "unknown" in text and server.ran == ["pay"]


def test_an_ordinary_call_that_may_have_run_is_sent_once_more(server, calling):
    server.failures = [FAILURES["504"]]

    assert (results(calling("pay")), server.ran) == ([(False, "done")], ["pay", "pay"])


def test_the_servers_own_error_and_an_invalid_result_are_not_repeated(server, calling):
    error, invalid = {"error": {"code": -32602, "message": "No such account."}}, {"result": {"content": 7}}
    server.failures = [lambda handler: handler.reply(error), lambda handler: handler.reply(invalid)]

    assert results(calling("pay")) == [(True, "No such account.")]
    assert results(calling("pay"))[0][1].startswith("The call ran, but its result is not valid MCP")
    assert server.ran == ["pay", "pay"]


@pytest.mark.parametrize("failure", ["a dropped socket", "504"])
def test_one_failed_call_leaves_the_others_on_its_connection_alone(server, calling, failure):
    server.failures, server.with_slow = [FAILURES[failure]], True
    run = calling("slow", "pay", at_most_once=True)

    until(lambda: any(event.type == "tool_finished" for event in run.events(follow=False)))
    server.go_on.set()

    assert [is_error for is_error, _ in results(run)] == [False, True]


@pytest.mark.parametrize(
    ("after_empty", "names"),
    [
        (page("b", cursor="2"), ["a", "b", "c"]),
        (page("a", cursor=""), ["a"]),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, ["a"]),
    ],
)
def test_an_empty_cursor_is_followed_and_no_list_goes_round_for_ever(server, after_empty, names):
    server.pages = {None: page("a", cursor=""), "": after_empty, "2": page("c")}

    with closing(McpTools(server.url)) as tools:
        assert [tool.name for tool in tools.list_tools()] == names


@pytest.mark.parametrize(
    ("texts", "data", "sent"),
    [
        (["2 tickets"], {"ids": [17, 18]}, '2 tickets\n{"ids":[17,18]}'),
        ([], {"ids": []}, '{"ids":[]}'),
        (['{\n  "ids": [17]\n}'], {"ids": [17]}, '{\n  "ids": [17]\n}'),
        (["3"], {"result": 3}, "3"),
        (["3"], {"result": "3"}, "3"),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
    ],
)
@pytest.mark.parametrize("is_error", [False, True])
def test_structured_content_reaches_the_model_unless_the_text_repeats_it(server, calling, texts, data, sent, is_error):
    content = [{"type": "text", "text": text} for text in texts]
    server.result = {"content": content, "structuredContent": data, "isError": is_error}

    assert results(calling("pay")) == [(is_error, sent)]
