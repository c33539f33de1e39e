import socket
import time

import pytest

from agentq import App
from agentq.errors import ConfigError
from agentq.server import credentials
from agentq.server.main import serve
from agentq.settings import Settings
from tests.server.agents import agents, pending, problem, submit
from tests.server.serving import BEARER, TOKEN, serving, settings_of

OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}
OTHER_PAGES = [
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
]


@pytest.fixture(scope="module")
def server():
    with App(*agents()).local() as client, serving(settings_of(client, api_token=f"{TOKEN}\n")) as http:
        yield client, http


@pytest.fixture
def locked(server):
    server[1].cookies.clear()
    return server[1]


def sign_in(http, token=TOKEN, **fields):
    return http.post("/login", data={"token": token, **fields}, headers=OWN_PAGE)


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xff"])
def test_a_wrong_token_is_refused(locked, given):
    response = locked.get("/v1/agents", headers={"Authorization": given})

    assert TOKEN not in problem(response, 401)["detail"]
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_the_token_opens_the_api_the_viewer_and_the_metrics_under_any_name(locked):
    for path in ("/v1/agents", "/", "/metrics"):
        assert locked.get(path, headers=BEARER | {"Host": "agents.example"}).status_code == 200


def test_signing_in_opens_the_viewer_alone_until_signing_out(locked):
    assert (sign_in(locked, "wrong").status_code, locked.get("/").status_code) == (401, 401)

    cookie = sign_in(locked).headers["Set-Cookie"]

    assert TOKEN not in cookie and "HttpOnly" in cookie
    assert (locked.get("/").status_code, locked.get("/v1/runs").status_code) == (200, 401)
    locked.post("/logout", headers=OWN_PAGE)
    assert locked.get("/").status_code == 401


def test_a_session_that_is_over_altered_or_from_another_token_opens_nothing(locked):
    now = int(time.time())
    over = credentials.session(TOKEN, now - 1)

    def status(cookie):
        return locked.get("/", headers={"Cookie": f"{credentials.COOKIE}={cookie}"}).status_code

    assert status(credentials.session(TOKEN, now + 600)) == 200
    for cookie in (over, f"{now + 600}.{over.partition('.')[2]}", credentials.session("other", now + 600), "9" * 5000):
        assert status(cookie) == 401


@pytest.mark.parametrize(
    "next", ["//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/\r\nA:b"]
)
def test_signing_in_leads_only_to_the_viewer(locked, next):
    assert sign_in(locked, next=next).headers["Location"] == "/"


def test_a_stranger_cannot_send_a_large_body(locked):
    assert sign_in(locked, "x" * 100_000).status_code == 413


@pytest.mark.parametrize("headers", [*OTHER_PAGES, {}])
def test_a_form_that_the_viewer_did_not_send_does_nothing(server, locked, headers):
    run = server[0].submit("clerk", "Go.")
    sign_in(locked)

    assert locked.post(f"/runs/{run.id}/cancel", headers=headers).status_code == 403
    assert not run.status().ended
    locked.post(f"/runs/{run.id}/cancel", headers={"Origin": str(locked.base_url).rstrip("/")})
    assert run.status() == "cancelled"


@pytest.mark.parametrize("headers", OTHER_PAGES)
def test_without_a_token_another_site_cannot_post(http, headers):
    run = submit(http, "clerk")
    pending(http, run)

    problem(http.post(f"{run}/cancel", headers=headers), 403)

    assert http.get(run).json()["status"] == "waiting"


def test_without_a_token_only_loopback_names_are_answered(http):
    for name in ("localhost:8000", "127.0.0.1", "[::1]:8000"):
        assert http.get("/v1/runs", headers={"Host": name}).status_code == 200
    for name in ("rebound.example:8000", "127.0.0.1.rebound.example", "localhost.rebound.example", "[", ""):
        problem(http.get("/v1/runs", headers={"Host": name}), 403)
        assert http.get("/", headers={"Host": name}).status_code == 403


@pytest.mark.parametrize("token", [None, "", " \n"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "agents.example"])
def test_without_a_token_it_listens_on_nothing_but_loopback(monkeypatch, host, token):
    monkeypatch.setattr(socket, "create_server", lambda *given, **options: pytest.fail("It went on to listen."))

    with pytest.raises(ConfigError, match="AGENTQ_API_TOKEN"):
        serve(Settings(api_token=token), host, 0)


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match="Choose another"):
        serve(Settings(), "127.0.0.1", taken.getsockname()[1])


def test_no_page_loads_anything_from_elsewhere_or_can_be_framed(http):
    policy = http.get("/").headers["Content-Security-Policy"]

    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert [http.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
