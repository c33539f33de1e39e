"""Read-only access to one folder. Hidden files, links and installed packages are out of its reach."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from agentq import InvalidInput, ToolError
from agentq.core import textfile

MOST_FILES = 5000
_MOST_BYTES = 1_000_000
_MOST_ENTRIES = 200
_SKIPPED = {"__pycache__", "node_modules", "site-packages", "venv"}


class Listing(BaseModel):
    folders: list[str]
    files: list[str]
    left_out: int


class Size(BaseModel):
    path: str
    text_files: int
    lines: int
    lines_by_type: dict[str, int]
    largest: dict[str, int]
    complete: bool


class Excerpt(BaseModel):
    path: str
    total_lines: int
    text: str


class Matches(BaseModel):
    text: str
    files: int
    first: list[str]
    complete: bool


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def list_folder(self, path: str) -> Listing:
        entries = _entries(self._find(path, folder=True))
        shown = entries[:_MOST_ENTRIES]
        return Listing(
            folders=[self._name(entry) for entry in shown if entry.is_dir()],
            files=[self._name(entry) for entry in shown if not entry.is_dir()],
            left_out=len(entries) - len(shown),
        )

    def measure(self, path: str) -> Size:
        files, complete = _files(self._find(path, folder=True))
        sizes = Counter({file: len(lines) for file in files if (lines := _lines(file)) is not None})
        types: Counter[str] = Counter()
        for file, size in sizes.items():
            types[file.suffix or file.name] += size
        return Size(
            path=path,
            text_files=len(sizes),
            lines=sizes.total(),
            lines_by_type=dict(types.most_common(5)),
            largest={self._name(file): size for file, size in sizes.most_common(3)},
            complete=complete,
        )

    def read_file(self, path: str, start: int, count: int) -> Excerpt:
        lines = _lines(self._find(path, folder=False))
        if lines is None:
            raise ToolError(f"{path} is not readable text of up to {_MOST_BYTES:,} bytes.")
        return Excerpt(path=path, total_lines=len(lines), text="\n".join(lines[start - 1 :][:count])[:20_000])

    def search(self, text: str) -> Matches:
        files, complete = _files(self.root)
        found = []
        for file in files:
            hits = ((number, line) for number, line in enumerate(_lines(file) or (), 1) if text in line)
            found += [f"{self._name(file)}:{number}: {line.strip()[:160]}" for number, line in islice(hits, 1)]
        return Matches(text=text, files=len(found), first=found[:10], complete=complete)

    def _find(self, path: str, *, folder: bool) -> Path:
        try:
            found = (self.root / path).resolve()
            inside = found.is_relative_to(self.root) and all(map(_is_shown, found.relative_to(self.root).parts))
            if inside and (found.is_dir() if folder else found.is_file()):
                return found
        except (OSError, ValueError, RuntimeError):
            pass
        raise ToolError(f"The tree has no {'folder' if folder else 'file'} {path!r}. Paths are relative to its root.")

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _is_shown(name: str) -> bool:
    # A name that is not UTF-8 could not be sent to a model and back.
    return not name.startswith(".") and name not in _SKIPPED and name.encode(errors="replace").decode() == name


def _entries(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            plain = (entry for entry in entries if not entry.is_symlink() and (entry.is_dir() or entry.is_file()))
            return sorted(Path(entry) for entry in plain if _is_shown(entry.name))
    except OSError:
        return []


def _files(folder: Path) -> tuple[list[Path], bool]:
    """The first files under it, and whether they are all."""

    def walk(place: Path) -> Iterator[Path]:
        for entry in _entries(place):
            yield from walk(entry) if os.path.isdir(entry) else [entry]

    files = list(islice(walk(folder), MOST_FILES + 1))
    return files[:MOST_FILES], len(files) <= MOST_FILES


def _lines(file: Path) -> list[str] | None:
    """None for a file that is not Unicode text, or is very large or unreadable."""
    try:
        with file.open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            return None
        text = textfile.decode(data, file.name)
    except (OSError, InvalidInput):
        return None
    return text.removesuffix("\n").split("\n") if text else []
