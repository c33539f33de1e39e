"""The event loop of the SDKs. It is not that of users' code, where one blocking call would stall every reply."""

import asyncio
import math
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio.to_thread

from agentq.core.loop_executor import Crew, CrewExecutor

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.RLock()


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Cancelling the future cancels the coroutine."""
    with _starting:
        if os.getpid() not in _loops:  # A forked child inherits the loop but not its thread.
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            loop.set_default_executor(CrewExecutor(Crew))
            threading.Thread(target=loop.run_until_complete, args=[_serve()], name="agentq-models", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, _loops[os.getpid()])


async def _serve() -> None:
    # Each stream from Bedrock takes a thread, and anyio would give 40. The worker's concurrency is the bound.
    anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
    await asyncio.Event().wait()
