"""The bytes of files, at `files_url`. This is the only code that speaks fsspec.

Bytes lie at `NAMESPACE/FOLDER/ID`. Both ids are random, so no name that a user or a model gives is part of a path.
"""

import errno
import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO

from agentq.errors import AgentqError, ConfigError, NotFound, Unavailable, describe, to_install
from agentq.settings import Settings

BLOCK = 5 * 1024 * 1024
"""How much of an upload is in memory at a time. It is the least that S3 takes as a part."""

_READ_AHEAD = 1024 * 1024
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_NOT_SET = (
    "Files need the setting files_url, and it is not set here. Give workers, clients and the server the same "
    "AGENTQ_FILES_URL: a folder that all of them share, or a bucket such as s3://BUCKET/agentq."
)

_systems: dict[tuple[str, int], tuple[Any, str]] = {}
_opening = threading.Lock()


class Unusable(ConfigError):
    """`files_url` is not set, or refuses this process."""


class Missing(NotFound):
    """Redis lists a file whose bytes are not at `files_url`, or are not the ones that were written."""


class Blobs:
    """Raises `Unusable` for what a person must mend, and `Unavailable` for what may pass."""

    def __init__(self, settings: Settings) -> None:
        if settings.files_url is None:
            raise Unusable(_NOT_SET)
        self._settings = settings
        self._url = settings.files_url
        with self._explaining():
            self._system, root = _system(self._url)
        self._root = f"{root.rstrip('/')}/{settings.namespace}"

    @property
    def is_local(self) -> bool:
        return bool(getattr(self._system, "local_file", False))

    def write(self, folder: str, id: str, chunks: Iterable[bytes]) -> None:
        """An error that `chunks` raises passes through as it is."""
        with self._explaining():
            file = self._system.open(self._new_path(folder, id), "wb", block_size=BLOCK)
        try:
            for chunk in chunks:
                with self._explaining():
                    file.write(chunk)
            with self._explaining():
                if self.is_local:  # Redis is about to name it, and may outlast a power cut.
                    file.flush()
                    os.fsync(file.fileno())
                file.close()
        except BaseException:
            with suppress(Exception):
                file.close()
            with suppress(Exception):
                self._system.rm_file(f"{self._root}/{folder}/{id}")
            raise

    def read(self, folder: str, id: str, name: str, sha256: str | None) -> bytes:
        with self._explaining(name):
            data: bytes = self._system.cat_file(f"{self._root}/{folder}/{id}")
        if hashlib.sha256(data).hexdigest() != sha256:
            raise self._altered(name)
        return data

    def open(self, folder: str, id: str, name: str, size: int) -> BinaryIO:
        """Nothing is fetched until it is read."""

        def fetch(start: int, end: int) -> bytes:
            with self._explaining(name):
                data: bytes = self._system.cat_file(f"{self._root}/{folder}/{id}", start=start, end=end)
            if len(data) != end - start:
                raise self._altered(name)
            return data

        return io.BufferedReader(_Ranges(fetch, size), min(size + 1, _READ_AHEAD))

    def copy(self, folder: str, id: str, name: str, to_folder: str) -> None:
        with self._explaining(name):
            self._system.cp_file(f"{self._root}/{folder}/{id}", self._new_path(to_folder, id))

    def count(self, folder: str) -> int:
        with self._explaining():
            return len(self._system.find(f"{self._root}/{folder}"))

    def remove(self, folder: str) -> None:
        path = f"{self._root}/{folder}"
        with self._explaining():
            with suppress(FileNotFoundError):
                self._system.rm(path, recursive=True)
            # S3 reports a refusal for each object, and s3fs drops those reports. Some servers list an empty folder.
            if any(left.rstrip("/") != path for left in self._system.find(path)):
                raise PermissionError("it does not let files be deleted")

    def _altered(self, name: str) -> Missing:
        return Missing(
            f"The bytes of the file {name!r} at {self._url} are not the ones that were written. "
            "Let nothing else write there."
        )

    def _new_path(self, folder: str, id: str) -> str:
        if not self._system.async_impl:  # A bucket has no folders, and fsspec would try to create the bucket.
            self._system.makedirs(f"{self._root}/{folder}", exist_ok=True)
        return f"{self._root}/{folder}/{id}"

    def _explaining(self, name: str | None = None) -> AbstractContextManager[None]:
        return _explaining(self._settings, name)


class _Ranges(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._at = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (place := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "A file has no place before its start.")
        self._at = place
        return place

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _take(self, most: int) -> bytes:
        end = min(self._at + most, self._size)
        data = self._fetch(self._at, end) if end > self._at else b""
        self._at += len(data)
        return data


def remove_everything(url: str) -> None:
    """For the private store of local runs."""
    if found := _systems.pop((url, os.getpid()), None):
        system, root = found
        with suppress(Exception):
            system.rm(root, recursive=True)


def _system(url: str) -> tuple[Any, str]:
    with _opening:
        if (url, os.getpid()) not in _systems:  # A forked child cannot use its parent's connections.
            from fsspec.core import url_to_fs  # Most processes never see a file.

            try:
                # Other processes write here too, so no listing may be remembered.
                _systems[url, os.getpid()] = url_to_fs(url, skip_instance_cache=True, use_listings_cache=False)
            except (ImportError, ValueError) as error:
                extra = _EXTRAS.get(url.partition("://")[0]) if isinstance(error, ImportError) else None
                fix = to_install(extra) if extra else "Give a folder, or an s3://, gs:// or az:// URL."
                raise Unusable(f"files_url, {url}, cannot be used: {describe(error).rstrip('.')}. {fix}") from None
        return _systems[url, os.getpid()]


@contextmanager
def _explaining(settings: Settings, name: str | None) -> Iterator[None]:
    """`name` is that of the file that is being read."""
    try:
        yield
    except AgentqError:
        raise
    except Exception as error:
        url, cause = settings.files_url, settings.redact(describe(error)).rstrip(".")
        if isinstance(error, FileNotFoundError) and name is not None:
            raise Missing(
                f"The bytes of the file {name!r} are not at {url}. "
                "Check that workers, clients and the server all have the same files_url, and that nothing else "
                "deletes from it."
            ) from None
        lasting = FileNotFoundError | PermissionError | NotADirectoryError | FileExistsError
        if isinstance(error, lasting) or "Credentials" in type(error).__name__:
            raise Unusable(
                f"files_url, {url}, cannot be used: {cause}. "
                "Check that it exists, and that this process may list, read, write and delete there."
            ) from None
        raise Unavailable(f"files_url, {url}, does not answer: {cause}. Check it, and try again.") from None
