"""Waits for the `on_end` hooks of runs that have ended. `lua/lib/end_hooks.lua` keeps count of them."""

import time
from collections.abc import Sequence

from agentq.store import runs
from agentq.store.store import Store


def wait(store: Store, ids: Sequence[str]) -> None:
    """Returns once those of these runs' trees have finished, or after a step's time-out."""
    give_up = time.monotonic() + store.settings.step_timeout_seconds
    while ids := [run.id for run in runs.load_many(store, ids) if run.status.ended and run.owed_end_hooks]:
        if time.monotonic() >= give_up:
            return
        time.sleep(0.02)
