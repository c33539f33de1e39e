"""Keeps an event loop turning, although code on it may block its thread for good.

A new loop would be of no use: users' clients, locks and running coroutines belong to the old one. So the loop stays,
and moves to a new thread. If the blocking call ever returns, its thread takes the loop back before it runs another
line, and is cancelled. So no two threads ever run the loop's code at once.

This is the only file that uses private parts of asyncio: a loop's `_thread_id`, a handle's `_run` and `_context`, and
the record of the current task.
"""

import asyncio
import ctypes
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from typing import Any
from weakref import WeakKeyDictionary

from agentq.core import scheduling, threads

log = logging.getLogger("agentq")

_POLL_SECONDS = 0.1
# Less than this may be a busy machine, or a cancelled coroutine that cleans up.
_BLOCKED_SECONDS = 0.5
_WARN_SECONDS = 5
# Code that swallows this many cancellations and blocks again never gets the loop back.
_CHANCES = 3
# Later versions keep the current task for each thread.
_LOOP_HAS_CURRENT_TASK = sys.version_info < (3, 14)

_on_return: dict[int, Callable[[], None]] = {}


class _Displaced(asyncio.CancelledError):
    """Python builds it on the blocked thread once that runs again, before any `except` or `finally` does."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if take_loop_back := _on_return.pop(threading.get_ident(), None):
            take_loop_back()


class LoopDriver:
    """Both callbacks get the context of the code that blocks, and `may_displace` the seconds for which it has."""

    def __init__(self, may_displace: Callable[[Context, float], bool], on_displaced: Callable[[Context], None]) -> None:
        self.loop = asyncio.new_event_loop()
        self.lost_at: float | None = None
        """Since when the loop has been blocked in a way that cannot be helped, as one of uvloop's is."""
        self._may_displace = may_displace
        self._on_displaced = on_displaced
        self._thread: threading.Thread | None = None
        self._displacements: WeakKeyDictionary[asyncio.Handle, int] = WeakKeyDictionary()
        self._start_thread()
        threading.Thread(target=self._watch, name="agentq-loop-watch", daemon=True).start()

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._drive, name="agentq-loop", daemon=True)
        self._thread.start()

    def _drive(self) -> None:
        scheduling.leave_batch_policy()
        while self._thread is threading.current_thread():
            # Users' code may stop the loop, or exit in a task of its own. And a thread that has taken the loop back
            # looks for the callbacks that were ready when it left, which raises IndexError.
            with suppress(SystemExit, KeyboardInterrupt, IndexError):
                self.loop.run_forever()

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            turned = threading.Event()
            self.loop.call_soon_threadsafe(turned.set)
            self._wait_for(turned)
            self.lost_at = None

    def _wait_for(self, turned: threading.Event) -> None:
        suspect, since, warned = None, time.monotonic(), False
        while not turned.wait(_POLL_SECONDS):
            thread = self._thread
            handle = _running_handle(thread)
            if handle is not suspect:
                suspect, since, warned = handle, time.monotonic(), False
            seconds = time.monotonic() - since
            self.lost_at = None if handle else since
            if not thread or not handle or seconds < _BLOCKED_SECONDS:
                continue
            if self._may_displace(_context_of(handle), seconds):
                self._displace(thread, handle)
                suspect = None
            elif seconds > _WARN_SECONDS and not warned:
                warned = True
                _warn(handle, "Async code blocks the event loop, so all other async code waits.", _place(thread))

    def _displace(self, thread: threading.Thread, handle: asyncio.Handle) -> None:
        assert thread.ident
        place, task = _place(thread), asyncio.current_task(self.loop) if _LOOP_HAS_CURRENT_TASK else None
        if _running_handle(thread) is not handle:
            return
        _on_return[thread.ident] = lambda: self._take_back(handle, task)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(_Displaced))
        if task:
            asyncio._leave_task(self.loop, task)
        self.loop._thread_id = None  # type: ignore[attr-defined]
        self._displacements[handle] = self._displacements.get(handle, 0) + 1
        threads.left_behind.add(thread)
        self._on_displaced(_context_of(handle))
        self._start_thread()
        _warn(handle, "Async code blocked the event loop for too long, and is cancelled. The loop goes on.", place)

    def _take_back(self, handle: asyncio.Handle, task: "asyncio.Task[Any] | None") -> None:
        """Runs on a displaced thread, and returns once no other drives the loop."""
        relieved: Future[threading.Thread] = Future()

        def step_down() -> None:
            if self._displacements[handle] < _CHANCES:
                self._thread = None
                relieved.set_result(threading.current_thread())
                raise SystemExit  # The one way out of `run_forever` that runs no further callback.

        self.loop.call_soon_threadsafe(step_down)
        relieved.result().join()
        self.loop._thread_id = threading.get_ident()  # type: ignore[attr-defined]
        if task and not task.done():
            asyncio._enter_task(self.loop, task)
        threads.left_behind.discard(threading.current_thread())
        self._thread = threading.current_thread()


def _running_handle(thread: threading.Thread | None) -> asyncio.Handle | None:
    """The callback that the thread's loop is in. That is the outermost, since the code may run a loop of its own."""
    frame = sys._current_frames().get(thread.ident or 0) if thread else None
    found = None
    while frame:
        if frame.f_code is asyncio.Handle._run.__code__:
            found = frame
        frame = frame.f_back
    return found.f_locals.get("self") if found else None


def _context_of(handle: asyncio.Handle) -> Context:
    context: Context = handle._context  # type: ignore[attr-defined]
    return context


def _place(thread: threading.Thread) -> str:
    frame = sys._current_frames().get(thread.ident or 0)
    return "".join(traceback.format_stack(frame, limit=12)).rstrip() if frame else ""


def _warn(handle: asyncio.Handle, problem: str, place: str) -> None:
    # In the code's own context, the line names its run and step.
    advice = "Put blocking calls in a plain def, or in asyncio.to_thread."
    _context_of(handle).copy().run(log.warning, "%s %s It is at:\n%s", problem, advice, place)
