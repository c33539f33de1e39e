"""Submits and finds runs. It needs no agent code."""

from __future__ import annotations

import asyncio
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from agentq.client import submission
from agentq.client.batch import AsyncBatch, Batch, item_id
from agentq.client.core import Core
from agentq.client.following import threaded
from agentq.client.run import AsyncRun, Run
from agentq.client.thread import AsyncThread, Thread
from agentq.client.views import AgentInfo, Page, RunSummary
from agentq.core import limits
from agentq.core.budget import Budget
from agentq.core.codec import digest
from agentq.errors import InvalidInput, choices
from agentq.settings import Settings
from agentq.store import batches, catalogue, indexes, runs
from agentq.store.records import Status

T = TypeVar("T")
Inputs = Mapping[str, Any] | Iterable[Any]

_PAGE_LIMIT = 1000


class _Options(TypedDict, total=False):
    idempotency_key: str | None
    tenant: str | None
    metadata: Mapping[str, str] | None
    start_at: datetime | timedelta | float | None
    deadline: datetime | timedelta | float | None
    max_steps: int | None
    budget: Budget | None
    webhook: str | None


class BatchOptions(_Options, total=False):
    on_progress: Callable[[int], object] | None
    """Is told how many items have been stored so far."""


class SubmitOptions(_Options, total=False):
    thread: str | None
    if_busy: runs.Busy | None


class Client:
    """One is enough for a process, and threads may share it. Keywords are settings."""

    def __init__(self, redis_url: str | None = None, **settings: Any) -> None:
        self._core = Core(Settings(redis_url=redis_url, **settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()

    def close(self) -> None:
        self._core.close()

    @overload
    def submit(self, agent: str, input: Any, *, output: type[T], **options: Unpack[SubmitOptions]) -> Run[T]: ...
    @overload
    def submit(self, agent: str, input: Any, *, output: Any = ..., **options: Unpack[SubmitOptions]) -> Run[Any]: ...
    def submit(self, agent: str, input: Any, *, output: Any = Any, **options: Unpack[SubmitOptions]) -> Run[Any]:
        """When this returns, the run is stored. Raises `NotFound`, `InvalidInput`, `Conflict` or `Unavailable`."""
        id = submission.submit(self._core.store, agent, input, options, self._core.new_run_id(agent))
        return Run(self._core, id, output)

    @overload
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: type[T], **options: Unpack[BatchOptions]
    ) -> Batch[T]: ...
    @overload
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = ..., **options: Unpack[BatchOptions]
    ) -> Batch[Any]: ...
    def submit_many(
        self, agent: str, inputs: Inputs, *, output: Any = Any, **options: Unpack[BatchOptions]
    ) -> Batch[Any]:
        """One run for each input, behind all other work. Every input is checked before any is submitted.

        An item's key is its key in a mapping, or else its position. With an `idempotency_key`, the same call again
        submits only the items that are missing, and other inputs are a `Conflict`.
        """
        on_progress = options.pop("on_progress", None)
        checked, listing = submission.Options.of(options), catalogue.read(self._core.store, agent)
        if checked.thread is not None:
            raise InvalidInput("A batch cannot have a thread, since its items run at once.", "thread")
        id = (
            digest("batch", checked.tenant, checked.idempotency_key, size=16)
            if checked.idempotency_key
            else uuid.uuid4().hex
        )
        shared, items = checked.model_copy(update={"idempotency_key": None}), []
        for key, input in _keyed(inputs):
            try:
                items.append(submission.build(listing, input, shared, run_id=item_id(id, key), batch=id, key=key))
            except InvalidInput as error:
                if not error.field.startswith("input"):
                    raise
                raise type(error)(
                    f"Item {key!r}: {error}", f"inputs.{key}{error.field.removeprefix('input')}"
                ) from None
        fingerprint = digest(sorted((new.run.key, new.run.fingerprint) for new in items))
        for new in items:
            new.run.fingerprint = fingerprint
        runs.submit_all(self._core.store, items, on_progress)
        return Batch(self._core, id, output)

    @overload
    def get(self, run_id: str, *, output: type[T]) -> Run[T]: ...
    @overload
    def get(self, run_id: str, *, output: Any = ...) -> Run[Any]: ...
    def get(self, run_id: str, *, output: Any = Any) -> Run[Any]:
        return Run(self._core, runs.load(self._core.store, run_id).id, output)

    @overload
    def batch(self, batch_id: str, *, output: type[T]) -> Batch[T]: ...
    @overload
    def batch(self, batch_id: str, *, output: Any = ...) -> Batch[Any]: ...
    def batch(self, batch_id: str, *, output: Any = Any) -> Batch[Any]:
        batches.counts(self._core.store, batch_id)
        return Batch(self._core, batch_id, output)

    def thread(self, name: str, *, tenant: str | None = None) -> Thread:
        submission.Options.of({"thread": name, "tenant": tenant})
        return Thread(self._core, name, tenant)

    def runs(
        self,
        *,
        agent: str | None = None,
        status: Status | str | None = None,
        tenant: str | None = None,
        thread: str | None = None,
        metadata: Mapping[str, str] | None = None,
        batch: str | None = None,
        parent: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> Page:
        """One page of the runs that match every filter, newest first."""
        text = submission.Options.of({"tenant": tenant, "thread": thread, "metadata": metadata})
        if status is not None and status not in list(Status):
            raise InvalidInput(f"{status!r} is not a status. {choices(status, map(str, Status))}", "status")
        if not 1 <= limit <= _PAGE_LIMIT:
            raise InvalidInput(f"limit must be from 1 to {_PAGE_LIMIT}.", "limit")
        if after is not None and not re.fullmatch(r"[0-9]{1,15}", after):
            raise InvalidInput(f"{after[:40]!r} is not a cursor. Pass the `next` of the page before.", "after")
        names = indexes.names(
            agent=agent, status=status, tenant=tenant, thread=thread, metadata=text.metadata, batch=batch, parent=parent
        )
        records, following = runs.page(
            self._core.store, [name.encode(errors="replace").decode() for name in names], limit, after
        )
        return Page(runs=[RunSummary.of(record) for record in records], next=following)

    def agents(self) -> list[AgentInfo]:
        """Every agent that a worker has published, whether or not one is up now."""
        return [AgentInfo.model_validate(dict(listing)) for listing in catalogue.read_all(self._core.store)]


class AsyncClient:
    """`Client` for asyncio. Short calls borrow a thread, and any number of waits share one."""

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
        return AsyncBatch(
            await asyncio.to_thread(lambda: self._sync.submit_many(agent, inputs, output=output, **options))
        )

    @overload
    async def get(self, run_id: str, *, output: type[T]) -> AsyncRun[T]: ...
    @overload
    async def get(self, run_id: str, *, output: Any = ...) -> AsyncRun[Any]: ...
    async def get(self, run_id: str, *, output: Any = Any) -> AsyncRun[Any]:
        return AsyncRun(await asyncio.to_thread(lambda: self._sync.get(run_id, output=output)))

    @overload
    async def batch(self, batch_id: str, *, output: type[T]) -> AsyncBatch[T]: ...
    @overload
    async def batch(self, batch_id: str, *, output: Any = ...) -> AsyncBatch[Any]: ...
    async def batch(self, batch_id: str, *, output: Any = Any) -> AsyncBatch[Any]:
        return AsyncBatch(await asyncio.to_thread(lambda: self._sync.batch(batch_id, output=output)))

    def thread(self, name: str, *, tenant: str | None = None) -> AsyncThread:
        return AsyncThread(self._sync.thread(name, tenant=tenant))

    runs = threaded(Client.runs)
    agents = threaded(Client.agents)
    close = threaded(Client.close)


def _keyed(inputs: Inputs) -> list[tuple[str, Any]]:
    if isinstance(inputs, str | bytes | BaseModel) or not isinstance(inputs, Iterable):
        raise InvalidInput("A batch takes a list of inputs, or a mapping from keys to inputs.", "inputs")
    items = [(str(key), input) for key, input in (inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs))]
    if not items:
        raise InvalidInput("A batch needs at least one input.", "inputs")
    for key, uses in Counter(key for key, _ in items).items():
        if uses > 1:
            raise InvalidInput(f"Two items have the key {key[:40]!r}. Keys are compared as text.", "inputs")
        if not 1 <= len(key) <= limits.KEY_LENGTH or key != key.encode(errors="replace").decode():
            raise InvalidInput(f"The key {key[:40]!r} must be text of 1 to {limits.KEY_LENGTH} characters.", "inputs")
    return items
