"""Undoes what Celery and billiard do to a process, as far as it would reach the processes that a tool starts."""

import multiprocessing
import os
import signal
import sys
import threading

from billiard.process import BaseProcess
from celery.utils.log import LoggingProxy

from agentq.core import scheduling

_PLAIN_PROCESS = multiprocessing.current_process()
_forking = threading.local()


def is_fresh_pool_child() -> bool:
    return isinstance(multiprocessing.current_process(), BaseProcess)


def mend_pool_child() -> None:
    """For the main thread, at its first task: billiard sets the signals after the last hook that Celery offers."""
    # billiard poses as multiprocessing's current process, and as a daemon, which may not have children.
    _PLAIN_PROCESS.name = multiprocessing.current_process().name
    multiprocessing.process._current_process = _PLAIN_PROCESS  # type: ignore[attr-defined]
    # A program inherits that a signal is ignored, but not a handler that ignores it.
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, _ignore)
    mend()


def mend() -> None:
    """For a process that runs tasks, once Celery has set it up."""
    # Celery's stand-ins for these have no file, so `subprocess.run(..., stderr=sys.stderr)` would raise.
    for stream, real in ((sys.stdout, sys.__stdout__), (sys.stderr, sys.__stderr__)):
        if isinstance(stream, LoggingProxy) and real:
            stream.fileno = real.fileno
    os.register_at_fork(before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_become_plain)


def _ignore(*unused: object) -> None:
    pass


def _taken_signals() -> list[int]:
    owners = {number: getattr(signal.getsignal(number), "__module__", None) or "" for number in signal.valid_signals()}
    return [number for number, owner in owners.items() if owner.startswith(("celery.", "billiard.", __name__))]


def _block_signals() -> None:
    """A signal that came right after the fork would still meet Celery's handler, and be lost."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _taken_signals())


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _become_plain() -> None:
    """With Celery's handlers, a forked process would take `terminate()` for a warm shutdown, and go on."""
    for number in _taken_signals():
        signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
    if isinstance(sys.stdout, LoggingProxy):
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    scheduling.leave_batch_policy()
    _unblock_signals()
