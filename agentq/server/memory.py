"""Keeps the server within `server_memory_mb`.

Work that builds values in memory, such as parsing a body or reading a history, first reserves its share, and waits if
there is none. Bytes that travel at a client's pace wait in a spool, so a slow client keeps nobody else waiting.
"""

import asyncio
import ctypes
import platform
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from tempfile import SpooledTemporaryFile
from typing import TypeVar

import anyio

from agentq.core import allowance
from agentq.errors import AgentqError, Unavailable

T = TypeVar("T")

MIB = 1 << 20
CHUNK = 16 * 1024
"""How much of a body stays in memory while it waits, and how much is sent at a time."""
SMALL = 4 * MIB
"""Work up to this size has a pool of its own, so that it never waits behind a large batch or export."""

_SMALL_POOL = 4 * SMALL
_SMALL_WAIT_SECONDS = 30
# The interpreter with its modules and the small pool.
_FIXED = 112 * MIB
_MORE = "raise the server's AGENTQ_SERVER_MEMORY_MB"
# From glibc's malloc.h.
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def share_one_heap() -> None:
    """Makes what one request has freed go to the next, or back to the system. Call it before any thread starts.

    Left alone, glibc keeps freed blocks for the thread that used them, and each of many threads comes to keep its own.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, MIB // 2)


class Overloaded(AgentqError):
    """The server has no room for this request now."""


class TooHeavy(AgentqError):
    """The request would not fit even if the server had no other."""


class Quota:
    """An amount that is refused at once when it is used up."""

    def __init__(self, size: int, what: str) -> None:
        self._size = size
        self._what = what
        self._used = 0

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that sets how much the block uses, and raises `Overloaded` if that much is not free."""
        own = 0

        def use(amount: int) -> None:
            nonlocal own
            if self._used - own + amount > self._size:
                raise Overloaded(f"The server is at its limit of {self._size:,} {self._what}. Try again, or {_MORE}.")
            self._used, own = self._used - own + amount, amount

        try:
            yield use
        finally:
            self._used -= own


class Spool:
    """Bytes that wait for a client, or for their turn. All but a few go to a temporary file."""

    def __init__(self, file: "SpooledTemporaryFile[bytes]", use: Callable[[int], None]) -> None:
        self._file = file
        self._use = use
        self._reading = threading.Lock()
        self.size = 0

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self._use(self.size if self.size > CHUNK else 0)
        try:
            if self.size > CHUNK:
                self._file.rollover()  # Or it would first copy the data in memory.
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise Overloaded(
                f"The server cannot write a temporary file: {error.strerror}. Give it room in TMPDIR."
            ) from None

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def read_at(self, start: int, size: int) -> bytes:
        """Any thread may call it, once nothing more is written."""
        with self._reading:
            self._file.seek(start)
            return self._file.read(size)

    def chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(CHUNK), b"")


class _Pool:
    """Bytes that are reserved in the order they were asked for."""

    def __init__(self, size: int, wait_seconds: float | None = None) -> None:
        self.size = self._free = size
        self._wait_seconds = wait_seconds
        self._line: deque[asyncio.Event] = deque()

    @asynccontextmanager
    async def reserve(self, size: int) -> AsyncIterator[None]:
        self._line.append(changed := asyncio.Event())
        try:
            async with asyncio.timeout(self._wait_seconds):
                while self._line[0] is not changed or self._free < size:
                    changed.clear()
                    await changed.wait()
        except TimeoutError:
            raise Unavailable("The server is overloaded, or Redis is slow to answer it. Try again.") from None
        finally:
            self._line.remove(changed)
            self._wake_first()
        self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._wake_first()

    def _wake_first(self) -> None:
        if self._line:
            self._line[0].set()


class Memory:
    """Divides the server's memory. Only its event loop may use it."""

    def __init__(self, megabytes: int) -> None:
        total = megabytes * MIB
        self.requests = Quota(2 * megabytes, "open requests")
        self.stream_state = Quota(total // 16, "bytes that its open streams remember")
        self._files = Quota(2 * total, "bytes in temporary files")
        self._small = _Pool(_SMALL_POOL, _SMALL_WAIT_SECONDS)
        # A quarter is for the open requests, and for what streams remember.
        self._large = _Pool(total * 3 // 4 - _FIXED)

    @property
    def most(self) -> int:
        """How much one request can have."""
        return self._large.size

    @contextmanager
    def spool(self) -> Iterator[Spool]:
        with SpooledTemporaryFile() as file, self._files.share() as use:
            yield Spool(file, use)

    async def run(self, work: Callable[[], Awaitable[T]], size: int = SMALL) -> T:
        """Runs `work` with `size` bytes reserved, and again with more each time that it exceeds its allowance.

        So it must change nothing before its last charge, and return nothing large. Raises `TooHeavy`.
        """
        while True:
            size = min(size, self.most)
            async with (self._small if size <= SMALL else self._large).reserve(size):
                try:
                    # A thread goes on when its caller is cancelled, and so must its reservation.
                    with anyio.CancelScope(shield=True), allowance.limited(size):
                        return await work()
                except allowance.Exceeded as exceeded:
                    needed = exceeded.needed
            if needed > self.most:
                raise TooHeavy(
                    f"This needs over {needed // MIB:,} MiB of memory, and the server gives one request "
                    f"{self.most // MIB:,}. Send or ask for less at once, use the Python client, or {_MORE}."
                )
            size = 2 * needed
