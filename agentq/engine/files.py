"""What `ctx.files` does in one attempt at a step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import BinaryIO

from agentq.core import limits
from agentq.core.codec import Json
from agentq.core.signals import Abandoned, Park, back_off
from agentq.engine.attempt import Attempt
from agentq.engine.journal import Journal
from agentq.errors import InvalidInput, Unavailable
from agentq.files import names, references, removal, sources
from agentq.files.blobs import Blobs
from agentq.files.sources import Source
from agentq.files.view import View
from agentq.llm.messages import ToolResult
from agentq.llm.model import ModelRequest
from agentq.store import files, runs
from agentq.store.schema import FORMAT_2, FileRecord

_OUTAGE_TRIES = 10
_PAST_LIMIT = {
    "too_many": f"have been written or deleted {limits.FILE_VERSIONS:,} times",
    "too_large": f"would be over {limits.FOLDER_BYTES:,} bytes, replaced versions included",
}


class StepFiles(View):
    """Reads and writes as they come. A stale attempt's write raises `Abandoned`, and names nothing."""

    def __init__(self, attempt: Attempt) -> None:
        run = attempt.claim.run
        super().__init__(attempt.store, lambda: run if run.files or run.parent else runs.load(attempt.store, run.id))
        self._attempt = attempt
        self._folder: str | None = None

    def write(self, name: str, source: Source | None) -> None:
        self._need_format_2()
        self.put(name, source)

    def put(self, name: str, source: Source | None, only_own: bool = False) -> FileRecord:
        """With `only_own`, a version that another step has written stays."""
        attempt, blobs = self._attempt, Blobs(self._store.settings)
        if source is not None:
            sources.check(name, source)
        folder = self._folder = self._folder or attempt.commit(
            lambda progress: attempt.committer.open_folder(progress, files.new_id())
        )
        file = (
            FileRecord(id=files.new_id(), name=name) if source is None else sources.upload(blobs, folder, name, source)
        )
        try:
            outcome = attempt.commit(lambda progress: attempt.committer.put_file(progress, folder, file, only_own))
        except Abandoned:
            removal.tidy(self._store, [folder])  # Its run may have been erased during the upload.
            raise
        if problem := _PAST_LIMIT.get(outcome):
            raise limits.PastLimit(
                f"The file {name!r} is past a limit: the run's files {problem}. Split the work among runs.", "files"
            )
        return file

    def _need_format_2(self) -> None:
        """Version 0.1 would misread a reference to a file."""
        with self._attempt.progress() as progress:
            progress.format = FORMAT_2


class ToolFiles(StepFiles):
    """Records nothing, since a tool need not repeat itself when it is retried."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.attempt)
        self._journal = journal

    def write(self, name: str, source: Source | None) -> None:
        # On its way back to a child run it has written this already, and the child may have changed the file since.
        if not self._journal.comes_next("run"):
            super().write(name, source)


class NodeFiles(StepFiles):
    """Records which version each call met, so that a node that is entered again meets the same."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal.attempt)
        self._journal = journal
        self._rewritten: set[str] = set()

    def find(self, name: str) -> FileRecord | None:
        find = super().find
        found = self._remember("find", name, lambda: (file := find(name)) and file.for_lua())
        return FileRecord.model_validate(found) if found else None

    def listing(self, prefix: str) -> list[FileRecord]:
        listing = super().listing
        found = self._remember("details", prefix, lambda: [file.for_lua() for file in listing(prefix)])
        return [FileRecord.model_validate(file) for file in found]

    def names(self, prefix: str) -> list[str]:
        listed = super().names
        return list(self._remember("list", prefix, lambda: listed(prefix)))

    def read(self, file: FileRecord) -> bytes:
        with _waiting_out_outages(self._attempt):
            return super().read(file)

    def open(self, file: FileRecord) -> BinaryIO:
        with _waiting_out_outages(self._attempt):
            return super().open(file)

    def write(self, name: str, source: Source | None) -> None:
        is_new = False

        def put() -> Json:
            nonlocal is_new
            is_new = True
            self._need_format_2()
            return self.put(name, source).sha256

        recorded = self._remember("write", name, put)
        if is_new:
            return
        now = None if source is None else sources.peek_at_sha256(name, source)
        if source is not None and now is None:  # Such as a local file that `once` made on another worker.
            return
        # After a fix and a retry the bytes differ, and the old ones must not stand. A child's later work does.
        if now != recorded or name in self._rewritten:
            self._rewritten.add(name)
            self.put(name, source, only_own=True)

    def put(self, name: str, source: Source | None, only_own: bool = False) -> FileRecord:
        with _waiting_out_outages(self._attempt):
            return super().put(name, source, only_own)

    def _remember(self, kind: str, request: str, compute: Callable[[], Json]) -> Json:
        if self._journal.is_inside_a_call:  # Such as `once`, whose own result is recorded.
            return compute()
        return self._journal.remember(f"files.{kind}", request, lambda: {"json": compute()})["json"]


def pinned(attempt: Attempt, result: ToolResult) -> ToolResult:
    """Ties each reference that has only a name to the file as it is now. A bad one is left for the request to tell."""
    media = list(result.media)
    for number, item in enumerate(media):
        if item.file and not item.sha256:
            with suppress(InvalidInput):
                if file := StepFiles(attempt).find(names.checked(item.file)):
                    media[number] = item.model_copy(update=references.version(file))
    return result if media == result.media else result.model_copy(update={"media": media})


def with_files(attempt: Attempt, request: ModelRequest) -> ModelRequest:
    """The request as a provider gets it, with the bytes of each file that it refers to."""
    with _waiting_out_outages(attempt):
        messages = references.filled(attempt.store, StepFiles(attempt), request.messages)
    return request if messages is request.messages else replace(request, messages=messages)


@contextmanager
def _waiting_out_outages(attempt: Attempt) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        if (setbacks := attempt.claim.step.setbacks) >= _OUTAGE_TRIES:
            raise
        raise Park("retry", back_off(setbacks), str(error), "setbacks") from None
