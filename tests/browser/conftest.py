import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import needs
from tests.support.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


# Playwright keeps an event loop running on this thread while it lives, so it must not outlast the module.
@pytest.fixture(scope="module")
def browser():
    program = needs("chromium", "chromium-browser")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails if a script throws, or a page breaks its own policy or asks another machine for anything."""
    problems, asked = [], []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("request", lambda request: asked.append(request.url))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield context.new_page()
    assert problems + [url for url in asked if not url.startswith("http://127.0.0.1:")] == []
