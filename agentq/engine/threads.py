"""Daemon threads for users' code. A thread cannot be killed, so a task that must move on leaves it behind."""

import contextvars
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

_Inbox = SimpleQueue[Callable[[], None]]

# Threads are reused, so that what users keep in thread-locals, such as database connections, is too.
_idle: list[_Inbox] = []
left_behind: set[object] = set()
"""One member for each thread that still runs code which nobody waits for."""

os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=left_behind.clear)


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
        inbox.get()()
        _idle.append(inbox)
