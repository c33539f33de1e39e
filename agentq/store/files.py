"""The names of files. A folder lists those of one tree of runs, or those that a batch's items share.

No version is ever changed: a write uploads its bytes under a new random id, and then a commit gives them the name.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from agentq.core import allowance
from agentq.core.chunks import chunks
from agentq.store import scripts
from agentq.store.schema import FileRecord, RunRecord, field
from agentq.store.store import Store

_PAGE = 500
_RECORD_BYTES = 2000
"""What one takes in memory, on its way to an answer."""


def new_id() -> str:
    return uuid.uuid4().hex


def stage(store: Store, folder: str, files: Sequence[FileRecord]) -> None:
    """Fills a folder that no run has yet. With no files, it only sees to the folder's removal if none ever does."""
    for page in chunks(files, _PAGE) if files else [files]:
        scripts.stage_files(store, folder=folder, page=[file.for_lua() for file in page])


def visible_to(store: Store, top: RunRecord) -> list[str]:
    """The folders that a tree reads: its own, then its batch's or those of its thread's earlier turns, newest first."""
    turns = of_thread(store, top.space) if top.in_thread else {}
    others = [folder for folder, sequence in turns.items() if sequence < top.sequence]
    return [folder for folder in dict.fromkeys([top.files, top.batch_files, *others]) if folder]


def of_thread(store: Store, space: str) -> dict[str, int]:
    """The folders of a thread's turns, newest first, each with its run's sequence number."""
    start = field("folder", "")
    fields = {name.decode(): value for name, value in store.command("HGETALL", store.key("thread", space)).items()}
    found = {name.removeprefix(start): int(value) for name, value in fields.items() if name.startswith(start)}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def find(store: Store, folders: Sequence[str], name: str) -> FileRecord | None:
    """The newest version in the first folder that knows the name, unless that says that it was deleted."""
    for folder, found in _first(store, folders, field("file", name)):
        return file if (file := _record(folder, found)).sha256 else None
    return None


def find_content(store: Store, folders: Sequence[str], sha256: str) -> FileRecord | None:
    """Where these bytes are, and their size, whatever has become of their name."""
    for folder, found in _first(store, folders, field("content", sha256)):
        id, size = found.decode().split()
        return FileRecord(id=id, name="", size=int(size), sha256=sha256, folder=folder)
    return None


def listing(store: Store, folders: Sequence[str], prefix: str) -> list[FileRecord]:
    """What `find` would give for each name that begins with `prefix`, in the order of the names."""
    newest = {file.name: file for folder in reversed(folders) for file in _scan(store, folder, field("file", prefix))}
    return [file for _, file in sorted(newest.items()) if file.sha256]


def versions(store: Store, folder: str) -> list[FileRecord]:
    """Every write and deletion in a folder, oldest first."""
    # In this order, so that a version which is replaced meanwhile is not missed.
    found = {file.id: file for kind in ("file", "replaced") for file in _scan(store, folder, field(kind, ""))}
    return sorted(found.values(), key=lambda file: file.number)


def sample(store: Store) -> FileRecord | None:
    """Some file that should be at `files_url`."""
    latest = store.command("ZRANGE", store.key("folders"), -20, -1)
    found = (file for folder in reversed(latest) for file in _scan(store, folder.decode(), field("file", "")))
    return next((file for file in found if file.sha256), None)


def mark_archived(store: Store, folder: str) -> None:
    """From now on the folder's bytes outlast its owner in Redis, until `removal.remove` is called for it."""
    store.command("HSET", store.key("files", folder), field("archived"), 1)


def _first(store: Store, folders: Sequence[str], name: str) -> Iterator[tuple[str, Any]]:
    for page in chunks(folders, _PAGE):
        found = store.commands(("HGET", store.key("files", folder), name) for folder in page)
        yield from ((folder, value) for folder, value in zip(page, found, strict=True) if value)


def _scan(store: Store, folder: str, start: str) -> Iterator[FileRecord]:
    pattern = re.sub(r"[][*?\\^-]", r"\\\g<0>", start) + "*"
    for found in store.scan("HSCAN", store.key("files", folder), 2 * _PAGE, pattern):
        allowance.charge(_RECORD_BYTES * len(found))
        yield from (_record(folder, stored) for stored in found.values())


def _record(folder: str, stored: bytes) -> FileRecord:
    file = FileRecord.model_validate_json(stored)
    file.folder = folder
    return file
