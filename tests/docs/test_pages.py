"""The README and the pages under docs/: their examples run, and their links lead somewhere."""

import inspect
import os
import re
import sys
import types
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from urllib.parse import unquote

import pytest
from celery import _state
from markdown_it import MarkdownIt

from scripts.site import api
from tests.compat import surface
from tests.docs.pages import PAGES, TUTORIAL, tokens
from tests.support.isolation import ROOT

# Their examples enqueue runs on a running deployment, and may take its `client` as given.
DEPLOYED = {"README", "celery", "client", "erasing", "usage", "webhooks"}


def run_examples(page, module):
    """Runs the page's Python blocks in order, but for those marked `notest`. A traceback gives the page's lines."""
    for token in tokens(page):
        language, *marks = token.info.split() or [""]
        if token.type == "fence" and language == "python":
            assert marks in ([], ["notest"]), f"{page.name} has a block marked {token.info!r}"
            source = "\n" * (token.map[0] + 1) + token.content
            if marks:
                compile(source, str(page), "exec", flags=PyCF_ALLOW_TOP_LEVEL_AWAIT)
            else:
                exec(compile(source, str(page), "exec"), vars(module))


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    listed = list(MarkdownIt().parse(page.read_text()))
    titles = [listed[index + 1].content for index, token in enumerate(listed) if token.type == "heading_open"]
    slugs = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{slug}-{seen}" if (seen := slugs[:index].count(slug)) else slug for index, slug in enumerate(slugs)}


def broken_links(page):
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and not re.match(r"[a-z]+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                yield link


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A real module in an empty folder, so that pydantic and dataclasses can resolve the examples' annotations."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    # An example may make its own Celery app the current one.
    monkeypatch.setattr(_state._tls, "current_app", _state._tls.current_app)
    environment = dict(os.environ)
    os.environ |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    yield sys.modules["example"]
    os.environ.clear()
    os.environ.update(environment)


# The tutorial's examples are files, which its own test saves and runs.
@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL], ids=lambda page: page.stem)
def test_the_examples_run(page, module, request):
    if page.stem in DEPLOYED:
        module.client, os.environ["AGENTQ_REDIS_URL"] = request.getfixturevalue("deployment")
    run_examples(page, module)

    for name, test in list(vars(module).items()):
        if name.startswith("test_"):
            test(*map(request.getfixturevalue, inspect.signature(test).parameters))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_wrong_example_fails_at_its_line_of_the_page(tmp_path, module):
    page = tmp_path / "page.md"
    page.write_text("```python\na = 1\n```\n\n```python notest\nmissing()\n```\n\n```python\nassert a == 2\n```\n")

    with pytest.raises(AssertionError) as caught:
        run_examples(page, module)

    assert (caught.traceback[-1].path, caught.traceback[-1].lineno + 1) == (page, 10)


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `ctx.once`, twice\n[a](#ctxonce-twice) [b](page.md#gone) ![c](gone.png) `[d](code)`")

    assert list(broken_links(page)) == ["page.md#gone", "gone.png"]


@pytest.mark.parametrize("page", ["explanation/architecture.md", "CONTRIBUTING.md"])
def test_every_file_and_folder_that_a_page_on_the_code_names_exists(page):
    paths = set(re.findall(r"`([\w/]+(?:\.py|\.lua|/))`", (ROOT / "docs" / page).read_text()))

    assert len(paths) > 20
    assert {path for path in paths if not (ROOT / "agentq" / path).exists() and not (ROOT / path).exists()} == set()


def test_the_readme_lists_every_page():
    listed = {ROOT / token.attrs["href"] for token in tokens(ROOT / "README.md") if token.type == "link_open"}

    assert set(PAGES) - listed == {ROOT / "README.md"}


def test_every_page_that_the_code_or_a_configuration_names_exists():
    files = [file for folder in ("agentq", "config", "deploy", "workers") for file in (ROOT / folder).rglob("*")]
    texts = [file.read_text(errors="replace") for file in files if file.is_file() and file.suffix != ".pyc"]
    named = {found for text in texts for found in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", text)}

    assert len(named) > 5
    for path, anchor in named:
        assert anchor in {"", *anchors(ROOT / path)}, path


def test_the_api_reference_has_every_class_that_users_reach_without_an_import():
    reached = {f"{kind.__module__}.{kind.__name__}" for kind in surface.REACHED}

    assert reached <= {f"agentq.{path}" for path in api.UNEXPORTED}
