"""Receivers of webhooks that hang, drip or babble."""

import os
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from agentq.engine.notices import posting, webhooks
from agentq.store import figures
from agentq.store.fleet import workers
from tests.operations.programs import DESK
from tests.support.programs import needs
from tests.support.runs import echoing, serving
from tests.support.waiting import PATIENCE, events_of, until

SETTINGS = {"webhook_hosts": ["127.0.0.1", "localhost"], "webhook_secret": "whsec_" + "a" * 32}


@contextmanager
def raw_server(behave):
    """Gives the server, which calls `behave(connection, ending)` for each connection and lists them in `calls`."""
    ending = threading.Event()

    class Handler(BaseRequestHandler):
        def handle(self):
            server.calls.append(self.request)
            with suppress(OSError):
                behave(self.request, ending)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_address[1]}/private-path"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            ending.set()
            server.shutdown()


def hang(connection, ending):
    ending.wait()


def drip(connection, ending):
    connection.sendall(b"HTTP/1.1 200 OK\r\nx-slow: ")
    while not ending.wait(0.05):
        connection.sendall(b"a")


def keep_continuing(connection, ending):
    while not ending.wait(0.05):
        connection.sendall(b"HTTP/1.1 102 Processing\r\n\r\n")


def echo(connection, ending):
    connection.sendall(connection.recv(65536))
    ending.wait()


def first_failure(local, url):
    run = local(echoing(), **SETTINGS).submit("echo", "x", webhook=url)
    reason = until(lambda: events_of(run, "step_retried"))[0].reason
    run.delete()  # It would be tried for a day.
    return reason


@pytest.mark.parametrize(
    ("behave", "scheme"), [(hang, "http"), (hang, "https"), (drip, "http"), (keep_continuing, "http")]
)
def test_a_try_ends_at_its_deadline_however_the_receiver_drags_it_out(local, monkeypatch, behave, scheme):
    monkeypatch.setattr(webhooks, "TRY_SECONDS", 0.5)
    with raw_server(behave) as server:
        assert first_failure(local, server.url.replace("http", scheme)).endswith("gave no answer within 0.5 s")


def test_the_deadline_covers_the_look_up_of_the_name(local, monkeypatch):
    look_up, ending = socket.getaddrinfo, threading.Event()

    def slow_for_the_receiver(host, *more, **options):
        if host in ("localhost", b"localhost"):
            ending.wait()
            raise socket.gaierror
        return look_up(host, *more, **options)

    monkeypatch.setattr(webhooks, "TRY_SECONDS", 0.5)
    monkeypatch.setattr(socket, "getaddrinfo", slow_for_the_receiver)
    try:
        assert first_failure(local, "http://localhost:1/").endswith("gave no answer within 0.5 s")
    finally:
        ending.set()


def test_an_answer_that_is_not_http_is_not_quoted(local):
    with raw_server(echo) as server:
        reason = first_failure(local, server.url)

    assert "gave no valid answer" in reason and "private-path" not in reason


def test_a_body_without_end_is_not_read():
    def flood(connection, ending):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while not ending.is_set():
            connection.sendall(b"x" * 65536)

    with raw_server(flood) as server:
        assert posting.post(server.url, "{}", {}, PATIENCE).status_code == 200


def test_a_receivers_certificate_must_be_one_that_the_system_trusts(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=receiver"
    words = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([needs("openssl"), *words], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def answer(connection, ending):
        with context.wrap_socket(connection, server_side=True) as secured:
            secured.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
            ending.wait()

    with raw_server(answer) as server, ExitStack() as stack:
        stack.callback(posting._certificates.cache_clear)
        url = server.url.replace("http", "https")
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            posting.post(url, "{}", {}, PATIENCE)

        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        posting._certificates.cache_clear()
        assert posting.post(url, "{}", {}, PATIENCE).status_code == 204


@pytest.mark.parametrize(("receivers", "share"), [(1, 1 / 8), (3, 3 / 8), (10, 1 / 2)])
def test_receivers_that_hang_take_only_their_share_of_the_slots(local, monkeypatch, receivers, share):
    monkeypatch.setattr(webhooks, "TRY_SECONDS", 2 * PATIENCE)
    client, told, answering = local(echoing(), **SETTINGS), [], threading.Event()

    def answer_later(connection, ending):
        answering.wait()
        connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        ending.wait()

    slots = until(lambda: [each for each in workers(client._core.store) if each.queues])[0].concurrency
    with ExitStack() as stack:
        good = stack.enter_context(serving(lambda *request: told.append(request) or (204, {})))
        servers = [stack.enter_context(raw_server(answer_later)) for _ in range(receivers)]
        stack.callback(answering.set)
        for run in [client.submit("echo", "x", webhook=servers[n % receivers].url) for n in range(2 * slots)]:
            run.result(PATIENCE)
        until(lambda: sum(len(server.calls) for server in servers) >= slots * share)

        assert client.submit("echo", "x", webhook=f"http://{good}/").result(PATIENCE) == "x"
        if share < 1 / 2:
            until(lambda: told, "the good receiver being told")
        assert sum(len(server.calls) for server in servers) == slots * share

        answering.set()
        until(lambda: not figures.load(client._core.store).backlog, "the line running out")
        assert (sum(len(server.calls) for server in servers), len(told)) == (2 * slots, 1)


def test_a_worker_that_is_killed_in_a_try_leaves_its_share_to_the_next_one(fleet):
    fleet.configure(**SETTINGS | {"webhook_hosts": "127.0.0.1"})
    received, killed = [], threading.Event()

    def receiver(path, headers, body):
        received.append((headers["webhook-id"], body))
        killed.wait(PATIENCE)
        return 204, {}

    with serving(receiver) as host:
        (first,) = fleet.start(DESK, "-P", "prefork", "-c", "2")
        for run in [fleet.client.submit("support", "x", webhook=f"http://{host}/") for _ in range(3)]:
            run.result(PATIENCE)
        until(lambda: received)
        first.kill()
        killed.set()
        fleet.start(DESK, "-P", "prefork", "-c", "2")

        until(lambda: len(set(received)) == 3 and not figures.load(fleet.store).backlog, "every notice being sent")
    assert (len(received), received.count(received[0])) == (4, 2)


@pytest.mark.skipif(not os.path.isfile("/etc/ssl/certs/ca-certificates.crt"), reason="It needs Debian's bundle.")
def test_a_python_that_was_built_elsewhere_still_finds_the_systems_authorities(monkeypatch):
    nowhere = ssl.DefaultVerifyPaths(None, None, "SSL_CERT_FILE", "/absent", "SSL_CERT_DIR", "/absent")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda context: None)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)

    assert posting._certificates.__wrapped__().get_ca_certs()
