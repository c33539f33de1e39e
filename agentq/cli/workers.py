"""Starts worker processes for `dev` and `demo`."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from agentq.cli.exits import Code, Stop
from agentq.local import processes
from agentq.store import fleet
from agentq.store.store import Store

_START_SECONDS = 120
# Celery's advice against root is for deployments. These workers run as whoever typed the command.
_AS_ROOT = "ignore:You're running the worker with superuser privileges"


class Workers:
    """`options` are Popen's. Leaving the block gives the workers `grace` seconds to drain, all at once."""

    def __init__(self, arguments: Sequence[str], store: Store, grace: float, **options: Any) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        # -P keeps a file of the user's from shadowing a library before agentq has loaded.
        self._command = [sys.executable, "-P", "-W", _AS_ROOT, "-m", "agentq", "worker", "--quiet", *arguments]
        self._store = store
        self._grace = grace
        self._options: Mapping[str, Any] = options

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *unused: object) -> None:
        processes.stop_all(list(self.running.values()), self._grace)

    def start(self, names: Sequence[str]) -> None:
        """Returns once each has published its agents."""
        began = fleet.now(self._store)
        for name in names:
            self.running[name] = processes.start([*self._command, f"--name={name}@local"], **self._options)
        give_up, missing = time.monotonic() + _START_SECONDS, set(names)
        while missing:
            for name in missing:
                if self.running[name].poll() is not None or time.monotonic() > give_up:
                    raise Stop(f"{name} did not start.", Code.FAILED)
            time.sleep(0.05)
            missing -= {worker.name.partition("@")[0] for worker in fleet.workers(self._store) if worker.seen > began}

    def kill(self, name: str) -> None:
        processes.stop(self.running.pop(name), grace=0)
