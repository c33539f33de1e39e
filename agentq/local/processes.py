"""Child processes that never outlive their parent, even one that is killed."""

import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

# A watcher reads the parent's pipe, and ends the process group when that closes. `exec` keeps the process id.
_TIED = (
    'exec 3<&0; (trap "" TERM; cat <&3; kill -TERM 0; sleep 5; kill -KILL 0) >/dev/null 2>&1 & '
    'exec "$@" </dev/null 3<&-'
)


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """The child has a session of its own, so a Ctrl-C reaches only the parent, which stops things in order."""
    return subprocess.Popen(
        ["sh", "-c", _TIED, "sh", *command], stdin=subprocess.PIPE, start_new_session=True, **options
    )


def stop(process: "subprocess.Popen[bytes]", grace: float = 10) -> None:
    """Asks it to end, and after `grace` seconds kills it with all that it started."""
    if process.stdin is None or process.stdin.closed:
        return
    if grace:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    process.stdin.close()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
