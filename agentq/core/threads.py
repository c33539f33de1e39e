"""Daemon threads for users' code. A thread cannot be killed, so a task that must move on leaves it behind."""

import contextvars
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from agentq.core import scheduling, tidying

_Inbox = SimpleQueue[Callable[[], None]]


class Overseer(Protocol):
    """The attempt that waits for a piece of users' code, and that a time-out or a cancel makes it abandon."""

    abandoned: bool

    def on_abandon(self, close: Callable[[], object]) -> None: ...


overseer: contextvars.ContextVar[Overseer | None] = contextvars.ContextVar("overseer", default=None)
"""None in code that has no time-out, such as an edge's condition."""

left_behind: set[object] = set()
"""One member for each piece of code that still runs, and that nobody waits for."""

# Threads are reused, so that what users keep in thread-locals, such as database connections, is too.
_idle: list[_Inbox] = []


def start(work: Callable[[], None]) -> None:
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="agentq-step", daemon=True).start()
    context = contextvars.copy_context()
    inbox.put(lambda: context.run(work))


def _serve(inbox: _Inbox) -> None:
    while True:
        work = inbox.get()
        with scheduling.Ordinary(), tidying.tidier.around():
            work()
        del work
        _idle.append(inbox)


def _forget_the_parents_threads() -> None:
    _idle.clear()
    left_behind.clear()
    overseer.set(None)


os.register_at_fork(after_in_child=_forget_the_parents_threads)
