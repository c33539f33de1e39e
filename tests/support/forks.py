"""Starts Python processes by forking one that has done their imports. `fork_server.py` is the other end.

`multiprocessing` has such a server, but its children skip the interpreter's shutdown, which tests of a drain need.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from multiprocessing.reduction import send_handle

from tests.support.isolation import ROOT

VARIABLES = {"PYTHONPATH": str(ROOT), "C_FORCE_ROOT": "1"}
"""What the server starts with. Python and Celery read these as they load."""


class Fork:
    """A process in a session of its own, with what tests and `agentq.local.processes` use of a `Popen`."""

    def __init__(self, line):
        # Like the stdin of `processes.start`, the line ends the process when it closes.
        self.stdin = line
        self.pid = line.recv()
        self.returncode = None
        self._reading = threading.Lock()

    def poll(self):
        with self._reading:
            if self.returncode is None and self.stdin.poll():
                self.returncode = self.stdin.recv()
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            self.stdin.poll(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def start(module, arguments, environment, folder, log):
    """As `python -m module arguments`, run in `folder` with its output in `log`."""
    server, requests = _server()
    log.write_text("")
    ours, theirs = Pipe()
    with theirs:
        send_handle(requests, theirs.fileno(), server.pid)
    ours.send((module, [*map(str, arguments)], dict(environment), str(folder), str(log)))
    return Fork(ours)


@cache
def _server():
    requests, theirs = Pipe()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server", str(theirs.fileno())],
            env=os.environ | VARIABLES,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    atexit.register(server.wait)
    atexit.register(requests.close)
    return server, requests
