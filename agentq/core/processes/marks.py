"""The mark by which a worker's descendants are found once the worker is dead.

It is the soft limit on file locks, which Linux has not enforced since 2.4. Unlike a parent, a process group or a
variable in the environment, it survives a daemon's double fork, a new session and `env={}`. It holds a number that the
worker drew, and the id of the process whose steps made the descendant: the worker itself, or a child of its pool.
"""

import os
import re
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_PIDS = 1 << 22
_LIMIT = re.compile(rb"^Max file locks +(\d+)", re.MULTILINE)


class Mark(NamedTuple):
    worker: int
    owner: int


def mark_new_worker() -> int:
    """Marks this process and all that it starts from now on. Gives the worker's number, or 0 if marks do not work."""
    # It is too large to be taken for a limit that somebody meant.
    worker = 1 << 40 | secrets.randbits(40)
    _put(Mark(worker, os.getpid()))
    return worker if mark_of(os.getpid()) == (worker, os.getpid()) else 0


def mark_pool_child() -> None:
    if mark := mark_of(os.getpid()):
        _put(Mark(mark.worker, os.getpid()))


def mark_of(pid: int) -> Mark | None:
    with suppress(OSError):
        if limit := _LIMIT.search(Path(f"/proc/{pid}/limits").read_bytes()):
            return Mark(*divmod(int(limit[1]), _PIDS))
    return None


def _put(mark: Mark) -> None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError, psutil.Error):  # There is a hard limit, or a sandbox.
            process = psutil.Process()
            hard = process.rlimit(psutil.RLIMIT_LOCKS)[1]
            process.rlimit(psutil.RLIMIT_LOCKS, (mark.worker * _PIDS + mark.owner, hard))
