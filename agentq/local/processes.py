"""Child processes that never outlive their parent, even one that is killed."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# A watcher reads the parent's pipe, and ends the process group when that closes. `exec` keeps the process id.
# It needs nothing from PATH.
_TIED = (
    'exec 3<&0; (trap "" TERM; read -r _ <&3; kill -TERM 0; command -p sleep 5; kill -KILL 0) >/dev/null 2>&1 & '
    'exec "$@" </dev/null 3<&-'
)


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """The child has a session of its own, so a Ctrl-C reaches only the parent, which stops things in order."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _TIED, "sh", *command], stdin=subprocess.PIPE, start_new_session=True, **options
    )


def stop(process: "subprocess.Popen[bytes]", grace: float = 10) -> None:
    """Asks it to end, and after `grace` seconds kills it with all that it started."""
    stop_all([process], grace)


def stop_all(processes: Sequence["subprocess.Popen[bytes]"], grace: float) -> None:
    """They share the grace, which a second Ctrl-C cuts short."""
    pipes = {process: process.stdin for process in processes if process.stdin and not process.stdin.closed}
    give_up = time.monotonic() + grace
    try:
        for process in pipes if grace else ():
            process.terminate()
        for process in pipes if grace else ():
            with suppress(subprocess.TimeoutExpired):
                process.wait(give_up - time.monotonic())
    finally:
        for process, pipe in pipes.items():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            pipe.close()
