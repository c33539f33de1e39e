"""The files that one run sees."""

from collections.abc import Callable
from typing import BinaryIO

from agentq.files.blobs import Blobs
from agentq.store import files, runs
from agentq.store.schema import FileRecord, RunRecord
from agentq.store.store import Store


class View:
    """`load_run` gives the run's record as it is now, since its tree gets its folder with the first write."""

    def __init__(self, store: Store, load_run: Callable[[], RunRecord]) -> None:
        self._store = store
        self._load_run = load_run

    def folders(self) -> list[str]:
        return files.visible_to(self._store, runs.top(self._store, self._load_run()))

    def find(self, name: str) -> FileRecord | None:
        return files.find(self._store, self.folders(), name)

    def listing(self, prefix: str) -> list[FileRecord]:
        return files.listing(self._store, self.folders(), prefix)

    def names(self, prefix: str) -> list[str]:
        return [file.name for file in files.listing(self._store, self.folders(), prefix)]

    def read(self, file: FileRecord) -> bytes:
        return Blobs(self._store.settings).read(file.folder, file.id, file.name, file.sha256)

    def open(self, file: FileRecord) -> BinaryIO:
        return Blobs(self._store.settings).open(file.folder, file.id, file.name, file.size)
