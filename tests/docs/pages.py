from markdown_it import MarkdownIt

from tests.support.isolation import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def fences(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]
