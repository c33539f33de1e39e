"""`Client` for asyncio."""

from __future__ import annotations

import asyncio
import copy
from typing import Any, Self, TypeVar, Unpack, overload

from agentq.client.batch import AsyncBatch
from agentq.client.callers import Caller
from agentq.client.client import Client
from agentq.client.following import threaded
from agentq.client.options import BatchOptions, Inputs, SubmitOptions
from agentq.client.run import AsyncRun
from agentq.client.thread import AsyncThread

T = TypeVar("T")


class AsyncClient:
    """`Client` for asyncio, with the same arguments. Short calls borrow a thread, and any number of waits share one.

    ```
    async with AsyncClient() as client:
        run = await client.submit("shop", "Any A1 left?")
        print(await run.result(timeout=60))
    ```
    """

    def __init__(self, redis_url: str | None = None, **settings: Any) -> None:
        self._sync = Client(redis_url, **settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *unused: object) -> None:
        await self.close()

    @overload
    async def submit(
        self, agent: str, input: Any, *, output: type[T], **options: Unpack[SubmitOptions]
    ) -> AsyncRun[T]: ...
    @overload
    async def submit(
        self, agent: str, input: Any, *, output: Any = ..., **options: Unpack[SubmitOptions]
    ) -> AsyncRun[Any]: ...
    async def submit(
        self, agent: str, input: Any, *, output: Any = Any, **options: Unpack[SubmitOptions]
    ) -> AsyncRun[Any]:
        """Starts a run, as `Client.submit` does. When this returns the run is stored."""
        return AsyncRun(await asyncio.to_thread(lambda: self._sync.submit(agent, input, output=output, **options)))

    @overload
    async def submit_many(
        self, agent: str, inputs: Inputs, *, output: type[T], **options: Unpack[BatchOptions]
    ) -> AsyncBatch[T]: ...
    @overload
    async def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = ..., **options: Unpack[BatchOptions]
    ) -> AsyncBatch[Any]: ...
    async def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = Any, **options: Unpack[BatchOptions]
    ) -> AsyncBatch[Any]:
        """Starts one run for each input, as `Client.submit_many` does."""
        return AsyncBatch(
            await asyncio.to_thread(lambda: self._sync.submit_many(agent, inputs, output=output, **options))
        )

    @overload
    async def get(self, run_id: str, *, output: type[T]) -> AsyncRun[T]: ...
    @overload
    async def get(self, run_id: str, *, output: Any = ...) -> AsyncRun[Any]: ...
    async def get(self, run_id: str, *, output: Any = Any) -> AsyncRun[Any]:
        """A handle on a stored run. Raises `NotFound` once it has expired."""
        return AsyncRun(await asyncio.to_thread(lambda: self._sync.get(run_id, output=output)))

    @overload
    async def batch(self, batch_id: str, *, output: type[T]) -> AsyncBatch[T]: ...
    @overload
    async def batch(self, batch_id: str, *, output: Any = ...) -> AsyncBatch[Any]: ...
    async def batch(self, batch_id: str, *, output: Any = Any) -> AsyncBatch[Any]:
        """A handle on a stored batch. Raises `NotFound` once it has expired."""
        return AsyncBatch(await asyncio.to_thread(lambda: self._sync.batch(batch_id, output=output)))

    def thread(self, name: str, *, tenant: str | None = None) -> AsyncThread:
        """A handle on a conversation. Making it reads nothing, so it is not awaited."""
        return AsyncThread(self._sync.thread(name, tenant=tenant))

    def _acting_for(self, caller: Caller) -> Self:
        narrowed = copy.copy(self)
        narrowed._sync = self._sync._acting_for(caller)
        return narrowed

    threads = threaded(Client.threads)
    runs = threaded(Client.runs)
    usage = threaded(Client.usage)
    erase = threaded(Client.erase)
    complete = threaded(Client.complete)
    batches = threaded(Client.batches)
    agents = threaded(Client.agents)
    close = threaded(Client.close)
