"""What the user's framework wants done around a piece of users' code, on the thread that runs it."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Tidier:
    """This one does nothing. A worker puts Django's in its place."""

    @contextmanager
    def around(self) -> Iterator[None]:
        yield

    async def awaiting(self, awaitable: Awaitable[T]) -> T:
        return await awaitable


tidier = Tidier()
