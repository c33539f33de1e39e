"""Files on the command line: `--upload`, `--attach` and `agentq files`."""

from __future__ import annotations

import hashlib
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import agentq
from agentq.cli import options, terminal
from agentq.cli.exits import Code, Stop

if TYPE_CHECKING:
    from agentq.files.handles import FileInfo, RunFiles

Upload = Annotated[
    list[str] | None,
    Option("--upload", metavar="[NAME=]PATH", help="A file or a folder for the run's ctx.files. May be repeated."),
]
Attach = Annotated[
    list[str] | None,
    Option("--attach", metavar="[NAME=]PATH", help="Upload a PDF, text or an image, and add it to the prompt."),
]
Download = Annotated[Path | None, Option("--download", metavar="FOLDER", help="Save the run's files here.")]


def files(
    run: options.RunId,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="One file, to print or save.", show_default=False)
    ] = None,
    download: Download = None,
    json: options.Json = False,
) -> None:
    """List a run's files, print one, or save them."""
    with agentq.Client() as client:
        found = client.get(run).files
        if name is not None and not download and not json:
            return _print(found, name)
        listed = [file for file in found.details(name or "") if name in (None, file.name)]
        if name is not None and not listed:
            raise Stop(f"The run has no file named {name!r}. `agentq files {run}` lists them.", Code.NOT_FOUND)
        if download:
            save(found, listed, download)
    if json:
        terminal.show_json(listed)
    elif not listed:
        terminal.note("The run has no files.")
    elif not download:
        terminal.show_table(((f.name, f"{f.size:,}", f.media_type) for f in listed), ("NAME", "BYTES", "TYPE"))
    return None


def given(uploads: Sequence[str] | None, attachments: Sequence[str] | None) -> dict[str, Path]:
    """What `files=` takes."""
    found: dict[str, Path] = {}
    for name, path in _named([*(uploads or ()), *(attachments or ())]):
        if found.setdefault(name, path) != path:
            raise Stop(f"Both {found[name]} and {path} would be named {name!r}. Give one another name: NAME=PATH.")
    return found


def with_attachments(input: Any, attachments: Sequence[str] | None) -> Any:
    if not attachments:
        return input
    from agentq.llm import media

    if not isinstance(input, str | list):
        raise Stop("--attach adds to a prompt, and this input is none. Use --upload, and name the file in the input.")
    parts = []
    for name, path in _named(attachments):
        with path.open("rb") as file:
            kind = "image" if (media.binary_type(file.read(8192)) or "").startswith("image/") else "document"
        parts.append({"type": kind, "file": name})
    return [*parts, *([input] if isinstance(input, str) else input)]


def keep_written(found: RunFiles, uploaded: Mapping[str, Path], folder: Path | None) -> None:
    """For a local run, whose files go with its process."""
    written = [file for file in found.details() if file.name not in uploaded or not _is_same(uploaded[file.name], file)]
    if folder:
        save(found, written, folder)
    elif written:
        terminal.note(f"The run wrote {terminal.counted(len(written), 'file')}. --download FOLDER would keep them.")


def save(found: RunFiles, listed: Sequence[FileInfo], folder: Path) -> None:
    """A model may have chosen the names, so nothing is replaced, and no link leads out of the folder."""
    targets = {file: folder / file.name for file in listed}
    for file, path in targets.items():
        if not path.resolve().is_relative_to(folder.resolve()) or (path.exists() and not _is_same(path, file)):
            raise Stop(f"{path} is in the way, so nothing was saved. Move it, or use another folder.", Code.CONFLICT)
    for file, path in targets.items():
        if path.exists():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        with found.open(file.name) as source, path.open("xb") as target:
            try:
                shutil.copyfileobj(source, target, 8 << 20)
            except BaseException:
                path.unlink()
                raise
    terminal.note(f"Saved {terminal.counted(len(listed), 'file')} in {folder}.")


def _is_same(path: Path, file: FileInfo) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as present:
        return hashlib.file_digest(present, "sha256").hexdigest() == file.sha256


def _print(found: RunFiles, name: str) -> None:
    if sys.stdout.isatty():
        terminal.show(found.read(name).decode(errors="replace"))
        return
    with found.open(name) as source:
        shutil.copyfileobj(source, sys.stdout.buffer, 8 << 20)
    sys.stdout.buffer.flush()


def _named(arguments: Sequence[str]) -> list[tuple[str, Path]]:
    """A folder gives its files, under its own name. Hidden ones, such as `.env` and `.git`, are left out."""
    found: list[tuple[str, Path]] = []
    for argument in arguments:
        name, _, place = (
            ("", "", argument) if "=" not in argument or Path(argument).exists() else argument.partition("=")
        )
        if not place or not (path := Path(place).expanduser()).exists():
            raise Stop(f"There is no file or folder {place!r} to upload.")
        if not path.is_dir():
            found.append((name or path.name, path))
            continue
        inside = sorted(item.relative_to(path) for item in path.rglob("*") if item.is_file())
        if not (shown := [item for item in inside if not any(part.startswith(".") for part in item.parts)]):
            raise Stop(f"The folder {place!r} has no files to upload.")
        found += [(Path(name or path.resolve().name, item).as_posix(), path / item) for item in shown]
    return found
