"""How a command ends: its exit code, and one message if something went wrong."""

import signal
import sys
from enum import IntEnum
from typing import NoReturn

from agentq.cli import terminal


class Code(IntEnum):
    OK = 0
    FAILED = 1
    INVALID = 2
    UNAVAILABLE = 3
    NOT_FOUND = 4
    CONFLICT = 5
    CANCELLED = 6
    NEEDS_PERSON = 7
    TIMED_OUT = 8


class Stop(Exception):
    """Ends the command with a message and a code."""

    def __init__(self, message: str, code: Code = Code.INVALID) -> None:
        super().__init__(message)
        self.code = code


def report(error: Exception) -> int:
    """Prints an expected error and gives its code. Any other is a bug, and keeps its traceback."""
    from agentq import errors

    codes = {
        errors.ConfigError: Code.INVALID,
        errors.InvalidInput: Code.INVALID,
        errors.Unavailable: Code.UNAVAILABLE,
        errors.NotFound: Code.NOT_FOUND,
        errors.Conflict: Code.CONFLICT,
        errors.RunCancelled: Code.CANCELLED,
        errors.AgentqError: Code.FAILED,
        TimeoutError: Code.TIMED_OUT,
        OSError: Code.INVALID,
    }
    known = (code for kind, code in codes.items() if isinstance(error, kind))
    code = error.code if isinstance(error, Stop) else next(known, None)
    if code is None:
        raise error
    cause = f"The run failed ({error.code}): " if isinstance(error, errors.RunFailed) else ""
    terminal.note(f"agentq: {cause}{error}")
    return code


def unwind_on_signals() -> None:
    """Makes SIGTERM and a closed terminal run the same clean-up as Ctrl-C."""

    def leave(number: int, frame: object) -> NoReturn:
        sys.exit(128 + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, leave)
