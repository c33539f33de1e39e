"""Notes the processes that an attempt starts, to end them at its time-out or cancel.

Otherwise they would run on beside the next attempt, and the thread that waits for them would never come back. Python
tells nobody of a new process's id, so the three usual ways to start one are wrapped. Outside a step they do nothing
more.
"""

import functools
import os
import subprocess
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from psutil import Error, Process

from agentq.core import loop, scheduling, threads
from agentq.core.processes import ending

# Cancelled code has a moment to end its processes in its own way.
_HEAD_START_SECONDS = 0.25
# A process that starts after the cancel may be part of the clean-up.
_CLEAN_UP_SECONDS = 5

_Find = Callable[[], list[Process]]
_due: set[_Find] = set()


@functools.cache
def watch() -> None:
    _watch_popen()
    _watch_multiprocessing()
    _watch_system()


def end_all_due() -> None:
    """For a process that exits before the timers would fire, and has no guardian."""
    ending.end(lambda: [process for find in [*_due] for process in find()])


def _watch_popen() -> None:
    """This covers all of `subprocess`, `os.popen` and asyncio's subprocesses."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_and_note(popen: "subprocess.Popen[Any]", /, *args: Any, **options: Any) -> None:
        with scheduling.Ordinary():
            start(popen, *args, **options)
        handle = weakref.ref(popen)
        _note(popen.pid, is_shared=lambda: _takes_requests(handle()))

    subprocess.Popen.__init__ = start_and_note  # type: ignore[assignment,method-assign]


def _takes_requests(popen: "subprocess.Popen[Any] | None") -> bool:
    """A browser's driver or a language server is fed through a pipe that stays open, and later calls may need it."""
    return bool(popen and popen.stdin and not popen.stdin.closed)


def _watch_multiprocessing() -> None:
    start = BaseProcess.start

    @functools.wraps(start)
    def start_and_note(process: BaseProcess) -> None:
        # A pool or a manager may be shared, and `ProcessPoolExecutor` never recovers from the loss of a process.
        module = getattr(getattr(process, "_target", None), "__module__", None) or ""
        start(process)
        if process.pid and not module.startswith(("multiprocessing.", "concurrent.futures.")):
            _note(process.pid)

    BaseProcess.start = start_and_note  # type: ignore[assignment,method-assign]


def _watch_system() -> None:
    system = os.system

    @functools.wraps(system)
    def system_and_note(command: Any) -> int:
        thread, waiting = threading.get_native_id(), True
        earlier = _children_of(thread)
        _end_if_abandoned(lambda: list(_children_of(thread) - earlier) if waiting else [])
        try:
            with scheduling.Ordinary():
                return system(command)
        finally:
            waiting = False

    system_and_note.__module__ = "os"  # Where pickle finds it, as for `pool.map(os.system, commands)`.
    os.system = system_and_note


def _children_of(thread: int) -> set[Process]:
    """Only Linux tells."""
    children = set()
    with suppress(OSError):
        for pid in Path(f"/proc/self/task/{thread}/children").read_text().split():
            with suppress(Error):
                children.add(Process(int(pid)))
    return children


def _note(pid: int, is_shared: Callable[[], bool] = lambda: False) -> None:
    if threads.overseer.get():
        with suppress(Error):
            process = Process(pid)
            _end_if_abandoned(lambda: [process] if ending.is_alive(process) and not is_shared() else [])


def _end_if_abandoned(find: _Find) -> None:
    if not (overseer := threads.overseer.get()) or loop.has_outlived_its_call():
        return
    late = overseer.abandoned

    def end_soon() -> None:
        if late or find():
            _due.add(find)
            timer = threading.Timer(_CLEAN_UP_SECONDS if late else _HEAD_START_SECONDS, _end, [find])
            timer.daemon = True
            timer.start()

    overseer.on_abandon(end_soon)


def _end(find: _Find) -> None:
    ending.end(find)
    _due.discard(find)
