"""MkDocs hooks that make a site of pages that are written to be read on GitHub.

The README is the home page, and a file of the repository that a page links to gets a page that shows it.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
HOME = "index.md"
_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=(?:#[\w-]+)?\))")
_MARK_FOR_TESTS = re.compile(r"^(```\w+) .+$", re.MULTILINE)
_NOT_SOURCE = re.compile(r"(^|/)(\.|__pycache__)|\.sqlite3?$")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, HOME, content=(ROOT / "README.md").read_text()))
    linked = {
        target
        for file in files.documentation_pages()
        for link in _LINK.findall(file.content_string)
        if (target := _target(file, link)).exists() and _is_source(target)
    }
    for path in sorted(linked):
        files.append(
            File.generated(config, _address(path), content=_listing(path), inclusion=InclusionLevel.NOT_IN_NAV)
        )
    return files


def on_page_markdown(markdown: str, page: Page, **unused: object) -> str:
    def relink(link: re.Match[str]) -> str:
        return os.path.relpath(_address(_target(page.file, link[0])), Path(page.file.src_uri).parent)

    if page.file.src_uri.startswith("source/"):
        return markdown
    return _MARK_FOR_TESTS.sub(r"\1", _LINK.sub(relink, markdown))


def on_page_content(html: str, **unused: object) -> str:
    """In a table's cell, GitHub needs a backslash before a bar even inside code. Python-Markdown would show it."""
    return re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace(r"\|", "|"), html)


def _target(file: File, link: str) -> Path:
    folder = ROOT if file.src_uri == HOME else (DOCS / file.src_uri).parent
    return (folder / link).resolve()


def _is_source(path: Path) -> bool:
    return not path.is_relative_to(DOCS) and path != ROOT / "README.md"


def _address(path: Path) -> str:
    if _is_source(path):
        return f"source/{path.relative_to(ROOT)}.md"
    return str(path.relative_to(DOCS)) if path.is_relative_to(DOCS) else HOME


def _listing(path: Path) -> str:
    parts = ["---\nsearch:\n  exclude: true\n---", f"# `{path.relative_to(ROOT)}`"]
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        name = str(file.relative_to(ROOT))
        if file.is_file() and not _NOT_SOURCE.search(name):
            parts += [f"## `{name}`"] * path.is_dir()
            parts += [f"````{file.suffix[1:] or 'text'}\n{file.read_text()}\n````"]
    return "\n\n".join(parts)
