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
from tempfile import NamedTemporaryFile

from agentq.local import processes
from tests.support.isolation import ROOT
from tests.support.waiting import PATIENCE

# Any other variable may be one that Python or a library reads as it loads, which a fork is past.
_SET_IN_THE_SERVER = ("PYTHONPATH", "C_FORCE_ROOT")
_READ_LATE = ("AGENTQ_", "ANTHROPIC_", "DJANGO_", "FLOWER_", "HOME", "OTEL_", "STOREFRONT_", "TEST_", "TMPDIR")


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


def launch(command, variables, folder, log, fresh=False):
    """Starts any command in `folder`, with these variables added and its output in `log`. It is a fork if it can be."""
    with log.open("w") as output:
        if not fresh and can_fork(command, variables):
            return start(command, variables, folder, [os.devnull, log, log])
        return processes.start(command, env=os.environ | variables, cwd=folder, stdout=output, stderr=subprocess.STDOUT)


def output_of(command, variables, folder):
    """Runs a Python command, which must succeed, and gives its stdout."""
    if not can_fork(command, variables):
        return subprocess.check_output(command, env=os.environ | variables, cwd=folder, text=True, timeout=PATIENCE)
    with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
        process = start(command, variables, folder, [os.devnull, out.name, err.name])
        with process.stdin:
            assert process.wait(PATIENCE) == 0, err.read()
        return out.read()


def can_fork(command, variables):
    is_python = command[0] == sys.executable and command[1] in ("-m", "-c")
    are_known = all(name.startswith(_SET_IN_THE_SERVER + _READ_LATE) for name in variables)
    return is_python and are_known and not os.environ.get("TEST_FRESH_WORKERS")


def start(command, variables, folder, streams):
    """Forks a `python -m` or `python -c` command. `streams` are the paths of its stdin, stdout and stderr."""
    server, requests = _server(variables.get("PYTHONPATH", str(ROOT)))
    ours, theirs = Pipe()
    with theirs:
        send_handle(requests, theirs.fileno(), server.pid)
    ours.send(([*map(str, command[1:])], os.environ | variables, str(folder), [*map(str, streams)]))
    return Fork(ours)


@cache
def _server(path):
    requests, theirs = Pipe()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", ROOT / "tests/support/fork_server.py", str(theirs.fileno())],
            env=os.environ | {"PYTHONPATH": path, "C_FORCE_ROOT": "1"},
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    atexit.register(server.wait)
    atexit.register(requests.close)
    return server, requests
