"""What a file is made from, and its upload."""

import hashlib
import io
import mimetypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from agentq.core import limits
from agentq.errors import InvalidInput
from agentq.files.blobs import Blobs
from agentq.llm import media
from agentq.store import files
from agentq.store.schema import FileRecord

Source = bytes | bytearray | memoryview | os.PathLike[str] | IO[bytes]
"""Bytes, the path of a local file, or a file that is open in binary mode."""

UNKNOWN_TYPE = "application/octet-stream"

_CHUNK = 1024 * 1024
_HEAD = 8192


def check(name: str, source: object) -> int:
    """Refuses what can be told before an upload begins. Gives the size, or 0 for a stream."""
    size = 0
    if isinstance(source, bytes | bytearray | memoryview):
        size = memoryview(source).nbytes
    elif isinstance(source, os.PathLike):
        with _opened(name, source) as stream:
            size = os.fstat(stream.fileno()).st_size
    elif isinstance(source, str):
        # Guessing would let a user's text name a file of this machine.
        raise InvalidInput(
            f"The file {name!r} is given as a str. Write Path(...) for a local file, or .encode() for text.", "files"
        )
    elif not hasattr(source, "read"):
        raise InvalidInput(
            f"The file {name!r} is given as a {type(source).__name__}. Give bytes, a Path or an open file.", "files"
        )
    _check_size(name, size)
    return size


def upload(blobs: Blobs, folder: str, name: str, source: Source) -> FileRecord:
    """Stores the bytes under a new id, a piece at a time. Nobody sees them until the record is in the folder."""
    file, hashed = FileRecord(id=files.new_id(), name=name, media_type=_media_type(name, b"")), hashlib.sha256()

    def noted(chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if not file.size:
                file.media_type = _media_type(name, chunk[:_HEAD])
            file.size += len(chunk)
            _check_size(name, file.size)
            hashed.update(chunk)
            yield chunk

    with _opened(name, source) as stream:
        blobs.write(folder, file.id, noted(_chunks(name, stream)))
    file.sha256 = hashed.hexdigest()
    return file


def peek_at_sha256(name: str, source: Source) -> str | None:
    """None if the source is gone, or can be read only once."""
    with suppress(InvalidInput, OSError, AttributeError), _opened(name, source) as stream:
        start, hashed = stream.tell(), hashlib.sha256()
        for chunk in _chunks(name, stream):
            hashed.update(chunk)
        stream.seek(start)
        return hashed.hexdigest()
    return None


@contextmanager
def _opened(name: str, source: Source) -> Iterator[IO[bytes]]:
    if isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    elif isinstance(source, os.PathLike):
        try:
            stream = open(source, "rb")  # noqa: SIM115
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", error)
            raise InvalidInput(
                f"The file {name!r} cannot be read from {os.fspath(source)!r}: {problem}.", "files"
            ) from None
        with stream:
            yield stream
    else:
        yield source


def _chunks(name: str, stream: IO[bytes]) -> Iterator[bytes]:
    if isinstance(stream, io.TextIOBase):
        raise InvalidInput(f"The file {name!r} is open as text. Open it with 'rb'.", "files")
    while chunk := stream.read(_CHUNK):
        yield chunk


def _media_type(name: str, head: bytes) -> str:
    """What its bytes show, or else what its name says."""
    by_name, packed = mimetypes.guess_type(f"/{name}")  # With the slash, no name is taken for a data: URL.
    return (head and media.binary_type(head)) or (None if packed else by_name) or UNKNOWN_TYPE


def _check_size(name: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise limits.PastLimit(
            f"The file {name!r} is over the limit of {limits.FILE_BYTES:,} bytes. Split it.", "files"
        )
