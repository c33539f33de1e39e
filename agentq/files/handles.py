"""`run.files` and `ctx.files`."""

import builtins
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from agentq.core.loop import awaitable
from agentq.errors import NotFound, encodable
from agentq.files import names, references
from agentq.files.sources import Source
from agentq.files.view import View
from agentq.llm.messages import Document, Image
from agentq.store.schema import FileRecord


@dataclass(frozen=True)
class FileInfo:
    """One of a run's files, as `files.details()` gives it. `size` is in bytes."""

    name: str
    size: int
    media_type: str
    """What its bytes show, or else what its name says, such as `application/pdf`."""
    sha256: str


def info_of(file: FileRecord) -> FileInfo:
    return FileInfo(file.name, file.size, file.media_type, file.sha256 or "")


class NoSuchFile(NotFound, FileNotFoundError):
    pass


class Writer(Protocol):
    """One attempt's right to change its run's files. `engine/files.py` provides it."""

    def write(self, name: str, source: Source | None) -> None:
        """With no source, it deletes the file."""


class RunFiles:
    """The files of a run and its whole tree: those that it was given, and those that it has written so far.

    A thread's run also has those of the turns before it, and a batch's item those that the batch was given.

        for name in run.files.list("reports/"):
            print(name, len(run.files.read(name)))
    """

    def __init__(self, view: View) -> None:
        self._view = view

    def read(self, name: str) -> bytes:
        """The file's bytes. Raises `NotFound`, which is also a `FileNotFoundError`, if there is no such file."""
        return self._view.read(self._find(name))

    def open(self, name: str) -> BinaryIO:
        """The file, open for reading a piece at a time, for one that is too large for `read`. Use it in `with`."""
        return self._view.open(self._find(name))

    def exists(self, name: str) -> bool:
        """Whether there is a file with this name."""
        return self._view.find(names.checked(name)) is not None

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The names that begin with `prefix`, in order."""
        return self._view.names(encodable(prefix))

    def details(self, prefix: str = "") -> builtins.list[FileInfo]:
        """`list`, with each file's size, type and digest."""
        return list(map(info_of, self._view.listing(encodable(prefix))))

    def _find(self, name: str) -> FileRecord:
        if file := self._view.find(names.checked(name)):
            return file
        raise NoSuchFile(f"The run has no file named {name!r}. Its list of files has the names that it knows.")


class ReadFiles(RunFiles):
    """The files of a run's tree, as a hook or an edge reads them. In async code, use the forms that begin with `a`."""

    aread = awaitable(RunFiles.read)
    aopen = awaitable(RunFiles.open)
    aexists = awaitable(RunFiles.exists)
    alist = awaitable(RunFiles.list)
    adetails = awaitable(RunFiles.details)


class Files(ReadFiles):
    """The files that a run shares with its whole tree, on any worker. In async code, use the forms that begin with `a`.

    A node that is entered again reads what it read before, even if the file has changed since.

        text = ctx.files.read("order.csv").decode()
        ctx.files.write("out/report.md", summarise(text))
    """

    def __init__(self, view: View, writer: Writer) -> None:
        super().__init__(view)
        self._writer = writer

    def write(self, name: str, data: Source | str) -> None:
        """Stores a file, in place of any with this name. The whole tree sees it at once, and never sees a part of it.

        Args:
            name: A relative path, such as `out/report.md`.
            data: Bytes, text (kept as UTF-8), the `Path` of a local file, or a file that is open in binary mode.

        Raises:
            InvalidInput: The name cannot be a file's, or a limit is passed.
            ConfigError: `files_url` is not set, or cannot be written to.
        """
        self._writer.write(names.checked(name), data.encode() if isinstance(data, str) else data)

    def delete(self, name: str) -> None:
        """Takes the name away, if there is such a file. Its bytes go when the run does."""
        self._writer.write(names.checked(name), None)

    def attach(self, name: str) -> Image | Document:
        """The file as it is now, for a prompt or a tool's result. The conversation stores only this reference.

            invoice = ctx.llm.call(["Read this.", ctx.files.attach("invoice.pdf")], output=Invoice)

        Raises `InvalidInput` unless it is a PDF, text, or an image that models take.
        """
        return references.to(self._find(name))

    awrite = awaitable(write)
    adelete = awaitable(delete)
    aattach = awaitable(attach)
