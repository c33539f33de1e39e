"""Faults at exact points. A test sets a trap in a file, and code in a worker springs it when it reaches the point."""

import json
import os
import re
import signal
import time

from tests.support.ledger import ledger


def set_trap(folder, point, action, times):
    (folder / f"{point}.new").write_text(json.dumps([action, times]))
    (folder / f"{point}.new").rename(folder / f"{point}.trap")


def is_set(point):
    return (ledger.folder / f"{point}.trap").exists()


def reach(point, ctx=None):
    """Notes the point in the ledger, and springs its trap."""
    number = ledger.note(point, at=time.time(), key=getattr(ctx, "idempotency_key", None))
    if is_set(point):
        action, times = json.loads((ledger.folder / f"{point}.trap").read_text())
        if number <= times:
            _spring(action, point, number)


def _spring(action, point, number):
    match action:
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hold":
            ledger.wait_at(f"{point} {number}")
            ledger.note(f"passed {point}")
        case "spin":
            re.match(r"(a+)+b", "a" * 99)  # It holds the interpreter's lock, so no other thread runs.
        case "tell":
            raise RuntimeError(f"with {os.environ['ANTHROPIC_API_KEY']} at {os.environ['AGENTQ_REDIS_URL']}")


def restart_whenever_it_ends():
    """Stands in for a supervisor. It returns in each new worker process, which is forked and so starts quickly."""
    while child := os.fork():
        ledger.note("worker ended", child=child, status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    ledger.note("worker started")
