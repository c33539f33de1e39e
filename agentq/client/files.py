"""The files that a new run starts with: those that were given, or for a fork those of its original."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from agentq.client.following import threaded
from agentq.core import limits
from agentq.core.codec import digest
from agentq.errors import InvalidInput, TooLarge, Unavailable
from agentq.files import names, references, removal, sources
from agentq.files.blobs import Blobs
from agentq.files.handles import RunFiles
from agentq.files.sources import Source
from agentq.llm.messages import Message
from agentq.store import event_log, files, runs
from agentq.store.schema import FORMAT_2, FileRecord, RunRecord
from agentq.store.store import Store
from agentq.store.submitting import Submission

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 8
"""How many files are uploaded or copied at a time."""


class AsyncRunFiles:
    """`run.files` for asyncio."""

    def __init__(self, files: RunFiles) -> None:
        self._sync = files

    read = threaded(RunFiles.read)
    open = threaded(RunFiles.open)
    exists = threaded(RunFiles.exists)
    list = threaded(RunFiles.list)
    details = threaded(RunFiles.details)


def checked(given: object) -> dict[str, Source] | None:
    """The option `files=`, checked as far as it can be without reading them."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise InvalidInput('files maps names to bytes or paths, as in {"invoice.pdf": Path(...)}.', "files")
    if len(given) > limits.FILE_VERSIONS:
        raise TooLarge(f"{len(given):,} files are past the limit of {limits.FILE_VERSIONS:,}.", "files")
    _check_total(sum(sources.check(names.checked(name), source) for name, source in given.items()))
    return dict(given)


def upload(store: Store, given: Mapping[str, Source], submissions: Sequence[Submission]) -> str:
    """Fills a new folder for a run, or for all the items of a batch. It is removed unless one of them is stored."""
    blobs, folder = Blobs(store.settings), files.new_id()
    with _filling(store, folder):
        stored = _each(lambda name: sources.upload(blobs, folder, name, given[name]), list(given))
        _check_total(sum(file.size for file in stored))
        files.stage(store, folder, stored)
        by_name = {file.name: file for file in stored}
        fingerprint = digest(sorted((file.name, file.sha256) for file in stored))
        for new in submissions:
            _give(new, folder, by_name, fingerprint)
    return folder


@contextmanager
def uploaded(store: Store, given: Mapping[str, Source] | None, submissions: Sequence[Submission]) -> Iterator[None]:
    """Around the storing of new runs. If they are refused, or were stored before, the upload is removed at once."""
    if not given:
        yield
        return
    folder = upload(store, given, submissions)
    try:
        yield
    except Unavailable:  # The submit may yet arrive.
        raise
    except Exception:
        removal.tidy(store, [folder])
        raise
    removal.tidy(store, [folder])


def copy_for_fork(store: Store, original: RunRecord, step: str, fork: RunRecord) -> None:
    """Gives the fork its own copy of the files as they were when the step began, so that either can go first."""
    if not (folders := files.visible_to(store, runs.top(store, original))):
        return
    began = _began(store, original, step)
    versions = [file for folder in reversed(folders) for file in files.versions(store, folder)]
    earlier = [file for file in versions if began is None or file.at < began]
    if not earlier:
        return
    blobs, folder = Blobs(store.settings), files.new_id()
    with _filling(store, folder):
        # Replaced versions too, since the history may refer to them.
        _each(lambda file: blobs.copy(file.folder, file.id, file.name, folder), [f for f in earlier if f.sha256])
        files.stage(store, folder, [file.model_copy(update={"at": 0, "writer": "", "folder": ""}) for file in earlier])
    fork.files, fork.format = folder, max(fork.format, FORMAT_2)


def _began(store: Store, run: RunRecord, step: str) -> int | None:
    after = None
    while events := event_log.read(store, run.id, run.space, after):
        if found := next((event for event in events if event.type == "node_started" and event.step == step), None):
            return int(found.cursor.partition("-")[0])
        after = events[-1].cursor
    return None


def _give(new: Submission, folder: str, given: Mapping[str, FileRecord], fingerprint: str) -> None:
    run = new.run
    run.files, run.batch_files = (None, folder) if run.batch else (folder, None)
    run.fingerprint, run.format = digest(run.fingerprint, fingerprint), max(run.format, FORMAT_2)
    new.input = references.pinned(new.input, given, must_be_given=not run.in_thread)
    # A worker rebuilds the caller's own `Image` or `Document` from these, which have its fields as its JSON does.
    new.input_notes = references.pinned(new.input_notes, given, must_be_given=False)
    if new.opening:
        new.opening = Message.model_validate(references.pinned(new.opening.model_dump(), given, must_be_given=False))


@contextmanager
def _filling(store: Store, folder: str) -> Iterator[None]:
    files.stage(store, folder, [])  # First, so that what a killed process has uploaded is removed too.
    try:
        yield
    except BaseException:
        removal.tidy(store, [folder])
        raise


def _each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    pool = ThreadPoolExecutor(AT_ONCE, "agentq-files")
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _check_total(size: int) -> None:
    if size > limits.FOLDER_BYTES:
        raise TooLarge(f"The files are {size:,} bytes together, and the limit is {limits.FOLDER_BYTES:,}.", "files")
