"""Lets a process with little memory stop a piece of work before it loads more than was set aside for it.

The work announces what it is about to load with `charge`. Outside `limited`, that does nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# What CPython takes for a small dict, a list, and any other value with the pointer to it.
_OBJECT_BYTES, _ARRAY_BYTES, _VALUE_BYTES = 150, 50, 40
_SLICE = 1 << 18


class Exceeded(Exception):
    """The work needs at least `needed` bytes, which is more than it was allowed."""

    def __init__(self, needed: int) -> None:
        super().__init__(needed)
        self.needed = needed


@dataclass
class _Account:
    limit: int
    charged: int = 0


_account: ContextVar[_Account | None] = ContextVar("allowance", default=None)


@contextmanager
def limited(size: int) -> Iterator[None]:
    """Allows the block `size` bytes. That includes what it runs through `asyncio.to_thread`."""
    token = _account.set(_Account(size))
    try:
        yield
    finally:
        _account.reset(token)


@contextmanager
def optional(ceiling: int) -> Iterator[None]:
    """Skips the rest of the block, and takes its charges back, if they bring the total past `ceiling`."""
    account = _account.get()
    before = account.charged if account else 0
    try:
        yield
    except Exceeded as exceeded:
        if not account or exceeded.needed <= ceiling:
            raise
        account.charged = before


def applies() -> bool:
    return _account.get() is not None


def charge(size: int) -> None:
    """Raises `Exceeded` if this many more bytes do not fit."""
    if account := _account.get():
        account.charged += size
        if account.charged > account.limit:
            raise Exceeded(account.charged)


def of_values(document: bytes) -> int:
    """About how many bytes the values of a JSON document take once it is parsed, without the text of its strings."""
    plain = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    size, quotes = 0, 0
    for start in range(0, len(plain), _SLICE):
        pieces = plain[start : start + _SLICE].split(b'"')
        outside = b"".join(pieces[quotes % 2 :: 2])
        objects, arrays = outside.count(b"{"), outside.count(b"[")
        size += (
            objects * _OBJECT_BYTES + arrays * _ARRAY_BYTES + (objects + arrays + outside.count(b",")) * _VALUE_BYTES
        )
        quotes += len(pieces) - 1
    return size
