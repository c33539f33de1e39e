"""A chat page that is served from another origin than the API."""

import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.frontends import kit
from tests.frontends.app import AGENTS
from tests.server.serving import TOKEN, serving, settings_of
from tests.support.ledger import Ledger


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = kit.project(tmp_path_factory.mktemp("site"))
    subprocess.run(["node_modules/.bin/esbuild", "site.mjs", "--bundle", "--outfile=site.js"], cwd=folder, check=True)
    (folder / "index.html").write_text('<meta charset="utf-8"><body><script src="site.js"></script>')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def visit(page, origin, http, key):
    page.goto(f"{origin}/?{urlencode({'server': str(http.base_url).rstrip('/'), 'key': key})}")


def say(page, text):
    page.locator("input").fill(text)
    page.keyboard.press("Enter")


@pytest.fixture
def serve(local):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(serving(settings_of(local(*AGENTS), **settings)))


def test_an_allowed_origins_page_chats_approves_and_reloads_in_mid_reply(serve, page, origin, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_LEDGER", str(tmp_path))
    http = serve(allowed_origins=[origin], api_token=TOKEN)
    visit(page, origin, http, "wrong")
    expect(page).to_have_title("Send an API key, or the server's AGENTQ_API_TOKEN, as `Authorization: Bearer <key>`.")

    visit(page, origin, http, TOKEN)
    page.wait_for_load_state("networkidle")
    say(page, "refund")
    page.get_by_text("Approve").click()
    expect(page.get_by_text("refunded 5")).to_be_visible()
    say(page, "slow reply")
    expect(page.get_by_text("reply 1")).to_be_visible()
    page.reload()
    expect(page.get_by_text("reply 1")).to_be_visible()
    Ledger(tmp_path).open("reply")

    expect(page.locator("p")).to_have_text(["refund", "I will ask.", "refunded 5", "slow reply", "reply 1 is whole."])
    assert page.evaluate("agent.connectAgent().then(() => agent.messages.at(-1).content)") == "reply 1 is whole."


def test_a_page_of_any_other_origin_can_neither_read_nor_send(serve, page, origin):
    http = serve(allowed_origins=["http://127.0.0.1:1"])

    visit(page, origin, http, "none")
    say(page, "Hi")

    expect(page).to_have_title("Failed to fetch")
    expect(page.locator("output")).to_have_text("Failed to fetch")
    assert http.get("/v1/runs").json()["runs"] == []
