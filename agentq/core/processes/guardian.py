"""A small process beside each worker, for the two things that a worker cannot do for itself.

It ends the worker's descendants once the worker is gone, even after SIGKILL. And it kills a worker in which no Python
thread can run any more, because some code keeps the interpreter's lock.
"""

import faulthandler
import logging
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from agentq.core.processes import ending, marks

log = logging.getLogger("agentq")

_ALIVE, _POOL_CHANGED = b".", b"!"
_SHOW_STACKS = signal.SIGXCPU
_LOOK_SECONDS = 0.5
_RESTART_SECONDS = 5
_PROGRAM = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import main; main(*sys.argv[2:])"


class Guardian:
    """The worker's side. Once the pulses have begun, `silence` seconds without one get the worker killed."""

    def __init__(self, silence: float) -> None:
        # What the process started before it became a worker is not the worker's, and has no mark.
        earlier = [str(child.pid) for child in psutil.Process().children()]
        facts = [str(os.getpid()), str(marks.mark_new_worker()), str(silence), *earlier]
        self._command = [sys.executable, "-Wignore", "-P", "-c", _PROGRAM, str(Path(__file__).parents[3]), *facts]
        self._pool: object = None
        if sys.__stderr__:
            faulthandler.register(_SHOW_STACKS, file=sys.__stderr__)
        self._start()
        os.register_at_fork(after_in_child=self._leave_child)

    def pulse(self, pool: object) -> None:
        """`pool` is any value that changes when a child of the pool has been replaced."""
        try:
            self._pipe.write(_ALIVE if pool == self._pool else _POOL_CHANGED)
            self._pool = pool
        except BrokenPipeError:
            if time.monotonic() > self._started + _RESTART_SECONDS:
                log.warning(
                    "The worker's guardian process ended with status %d, and starts again.", self._process.wait()
                )
                self._start()

    def _leave_child(self) -> None:
        self._pipe.close()
        faulthandler.unregister(_SHOW_STACKS)  # The same signal ends a process at its limit of CPU time.

    def _start(self) -> None:
        self._started = time.monotonic()
        # In a session of its own, it outlives a signal to the worker's group.
        self._process = subprocess.Popen(
            self._command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        os.set_blocking(self._pipe.fileno(), False)


class _Watch:
    """The guardian's side."""

    def __init__(self, pid: int, number: int, earlier: set[int]) -> None:
        self._pid = pid
        self._number = number
        self._earlier = earlier | {os.getpid()}
        self._seen: set[psutil.Process] = set()

    def run(self, silence: float) -> None:
        # Looks are counted, since a clock would also run on while the whole machine or container is paused.
        silent_looks: int | None = None
        while os.getppid() == self._pid:
            if select.select([0], [], [], _LOOK_SECONDS)[0]:
                if not (news := os.read(0, 4096)):
                    break
                silent_looks = 0
                if _POOL_CHANGED in news:
                    ending.end(lambda: self._marked(only_orphans=True))
            elif silent_looks is not None:
                silent_looks = 0 if self._worker_is_frozen() else silent_looks + 1
                if silent_looks * _LOOK_SECONDS > silence:
                    self._kill_worker(silence)
                    silent_looks = None
            if not self._number:
                self._remember_descendants()
        ending.end(lambda: [*self._marked(), *self._seen])

    def _marked(self, only_orphans: bool = False) -> Iterator[psutil.Process]:
        # The worker lives on when SIGHUP restarts it in place.
        for pid in set(psutil.pids() if self._number else ()) - {self._pid, os.getpid()}:
            mark = marks.mark_of(pid)
            if mark and mark.worker == self._number and not (only_orphans and psutil.pid_exists(mark.owner)):
                with suppress(psutil.Error):
                    yield psutil.Process(pid)

    def _remember_descendants(self) -> None:
        """Without marks, this misses only a process that loses its parent before the next look."""
        self._seen = set(filter(ending.is_alive, self._seen))
        with suppress(psutil.Error):
            for child in psutil.Process(self._pid).children():
                if child.pid not in self._earlier:
                    self._seen |= {child, *child.children(recursive=True)}

    def _worker_is_frozen(self) -> bool:
        """A worker that somebody has stopped may go on once it thaws."""
        try:
            return psutil.Process(self._pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        except psutil.Error:
            return True

    def _kill_worker(self, silence: float) -> None:
        # The worker's stderr may be the very thing that blocks.
        with suppress(OSError):
            if select.select([], [2], [], 0)[1]:
                cause = "Some code keeps the interpreter's lock, or its log is blocked"
                os.write(2, f"The worker has not responded for {silence:g} s, and is killed. {cause}:\n".encode())
        for signal_number in (_SHOW_STACKS, signal.SIGKILL):
            if os.getppid() == self._pid:
                os.kill(self._pid, signal_number)
                time.sleep(0.2)


def main(pid: str, number: str, silence: str, *earlier: str) -> None:
    # A supervisor may send these to every process of a service, and the worker then still has its drain before it.
    for name in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(name, signal.SIG_IGN)
    _Watch(int(pid), int(number), set(map(int, earlier))).run(float(silence))
