"""Linux's batch scheduling policy, which a worker on threads takes for its own work and keeps from users' code.

A thread that wakes needs the interpreter's lock, so putting it ahead of the lock's holder only wastes a switch. The
batch policy stops that, and leaves the worker's share of the CPU as it is.
"""

import os
from contextlib import suppress

_batching = False


def take_batch_policy() -> None:
    """For this thread and those that it starts. An operator's own choice of policy stands."""
    global _batching
    with suppress(AttributeError, OSError):  # Another system, or a sandbox that forbids it.
        if os.sched_getscheduler(0) == os.SCHED_OTHER:
            _take(os.SCHED_BATCH)
            _batching = True


def leave_batch_policy() -> bool:
    """Gives this thread the default policy again, and says whether that was a change."""
    if batching := _batching and os.sched_getscheduler(0) == os.SCHED_BATCH:
        _take(os.SCHED_OTHER)
    return batching


class Ordinary:
    """Inside the block this thread has the default policy, and so does every thread and process that it starts."""

    def __enter__(self) -> None:
        self._left = leave_batch_policy()

    def __exit__(self, *unused: object) -> None:
        if self._left:
            _take(os.SCHED_BATCH)


def _take(policy: int) -> None:
    os.sched_setscheduler(0, policy, os.sched_param(0))
