"""Waiting, for sync and async callers alike: read the record, then sleep until the listener says it changed."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from agentq.client.core import Core
from agentq.errors import Unavailable

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")

_OUTAGE_PAUSE = 0.5


@dataclass(frozen=True)
class Feed(Generic[T]):
    """`read` gives the items that are new, and whether they are the last."""

    core: Core
    channel: str
    read: Callable[[], tuple[list[T], bool]]
    timeout: float | None
    late: str
    """What a time-out says did not happen."""
    patient: bool = True
    """Whether it waits out an outage."""
    more_channels: Collection[str] = ()
    """Reading may add to them."""

    def __iter__(self) -> Iterator[T]:
        woken, began = threading.Event(), time.monotonic()
        with self.core.listener.watch_growing(woken.set) as watch:
            while True:
                watch([self.channel, *self.more_channels])
                woken.clear()
                items, done, away = self._read()
                yield from items
                if done:
                    return
                pause = self._pause(began, away)
                watch(self.more_channels)
                if not items:
                    woken.wait(pause)

    async def __aiter__(self) -> AsyncIterator[T]:
        woken, began, loop = asyncio.Event(), time.monotonic(), asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop was closed under a reader that was not finished.
                loop.call_soon_threadsafe(woken.set)

        with self.core.listener.watch_growing(wake) as watch:
            while True:
                watch([self.channel, *self.more_channels])
                woken.clear()
                items, done, away = await asyncio.to_thread(self._read)
                for item in items:
                    yield item
                if done:
                    return
                pause = self._pause(began, away)
                watch(self.more_channels)
                if not items:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(woken.wait(), pause)

    def _read(self) -> tuple[list[T], bool, str]:
        """The last is why it could not read, if it could not."""
        try:
            return *self.read(), ""
        except Unavailable as error:
            if not self.patient:
                raise
            return [], False, str(error)

    def _pause(self, began: float, away: str) -> float | None:
        left = None if self.timeout is None else began + self.timeout - time.monotonic()
        if left is not None and left <= 0:
            outage = f" {away}" if away else ""
            raise TimeoutError(f"{self.late} within {self.timeout:g} s. It goes on, and you can wait again.{outage}")
        return min(left or _OUTAGE_PAUSE, _OUTAGE_PAUSE) if away else left


def threaded(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async form of a short call, for a class that keeps its sync twin in `_sync`."""

    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._sync, *args, **kwargs)

    # Python names a coroutine that was never awaited by its qualified name.
    twin.__qualname__, twin.__doc__ = f"Async{method.__qualname__}", method.__doc__
    return twin
