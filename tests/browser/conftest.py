import pytest
from playwright.sync_api import expect, sync_playwright

from agentq import App
from tests.browser.office import Office, agents
from tests.server.serving import TOKEN, serving, settings_of
from tests.support.programs import needs
from tests.support.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)

# Chromium draws parts of its own window as web pages, and starts a spare process, for each test's context.
COSTLY = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"
# The flag replaces Playwright's own, so it repeats the features that disturb tests.
DISTURBING = "PaintHolding,HttpsUpgrades,OptimizationHints,NetworkTimeServiceQuerying,PreconnectToSearch,AimEnabled"
FLAGS = [
    f"--disable-features={COSTLY},{DISTURBING}",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Playwright keeps an event loop running on this thread while it lives, so it must not outlast the module.
@pytest.fixture(scope="module")
def browser():
    program = needs("chromium-headless-shell", "chromium", "chromium-browser")  # The first takes the least CPU.
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails if a script throws, or a page breaks its own policy or asks another machine for anything."""
    problems, asked = [], []
    # A page's animations would be drawn sixty times a second.
    with browser.new_context(
        viewport={"width": 1280, "height": 900}, locale="en-US", reduced_motion="reduce"
    ) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", lambda request: asked.append(request.url))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield context.new_page()
    assert problems + [url for url in asked if not url.startswith("http://127.0.0.1:")] == []


@pytest.fixture(scope="module")
def server():
    prices = {"scripted": {"input": 0.1, "output": 0.1}}
    with App(*agents(), prices=prices).local() as client, serving(settings_of(client, api_token=TOKEN)) as http:
        yield client, str(http.base_url).rstrip("/")


@pytest.fixture
def office(server, page):
    """The module's one server, with the page signed in as an admin. What a test leaves unfinished is cancelled."""
    office = Office(*server, page)
    office.sign_in(TOKEN)
    yield office
    for status in ("queued", "running", "waiting"):
        for run in office.client.runs(status=status, limit=1000).runs:
            office.client.get(run.id).cancel()
