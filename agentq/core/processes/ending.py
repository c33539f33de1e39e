"""Ends processes one by one. Nothing here signals a group, which could have members that are not ours."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from psutil import STATUS_ZOMBIE, Error, Process

GRACE_SECONDS = 2
# A process can start another between a look and its own death.
_ROUNDS = 20


def end(find: Callable[[], Iterable[Process]]) -> None:
    """Sends SIGTERM to what `find` gives and to its descendants, and SIGKILL to what is left after the grace."""
    doomed = _with_descendants(find())
    _signal_each(doomed, Process.terminate)
    give_up = time.monotonic() + GRACE_SECONDS
    # `psutil.wait_procs` would take a child's exit status from the code that waits for it.
    while any(map(is_alive, doomed)) and time.monotonic() < give_up:
        time.sleep(0.02)
    for _ in range(_ROUNDS):
        if not (doomed := _with_descendants([*doomed, *find()])):
            return
        _signal_each(doomed, Process.kill)
        time.sleep(0.02)


def is_alive(process: Process) -> bool:
    """False also when its id has gone to another process."""
    try:
        return process.is_running() and process.status() != STATUS_ZOMBIE
    except Error:
        return False


def _with_descendants(processes: Iterable[Process]) -> list[Process]:
    """Parents come before their children, so that a shell is ended before it can go on to its next command."""
    found: dict[Process, None] = {}
    for process in sorted(filter(is_alive, processes), key=lambda process: process.pid):
        if process not in found:
            with suppress(Error):
                found |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(filter(is_alive, found))


def _signal_each(processes: Iterable[Process], send: Callable[[Process], None]) -> None:
    for process in processes:
        with suppress(Error):
            send(process)
