"""A handle on many runs that were submitted together."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from agentq.client import checks
from agentq.client.batch_views import BatchInfo
from agentq.client.core import Core
from agentq.client.following import Feed, threaded
from agentq.client.result_reader import ResultReader
from agentq.client.run import AsyncRun, Run
from agentq.core.budget import Budget
from agentq.core.codec import digest
from agentq.core.secrets import Given
from agentq.errors import Conflict, InvalidInput, NotFound, encodable
from agentq.store import batches, controls, runs
from agentq.store.outcomes import BatchResult
from agentq.store.schema import Status, limit

T = TypeVar("T")


def item_id(batch: str, key: str) -> str:
    return digest(batch, key, size=16)


class Batch(Generic[T]):
    """What `Client.submit_many` and `Client.batch` give.

    ```python
    for item in client.submit_many("extract", invoices, output=Invoice).results():
        print(item.key, item.error or item.output)
    ```
    """

    def __init__(self, core: Core, id: str, output: Any = Any) -> None:
        self.id = id
        self._core = core
        self._store = core.store
        self._output = output

    def __repr__(self) -> str:
        return f"<Batch {self.id}>"

    def counts(self) -> dict[Status, int]:
        """How many of its items have each status."""
        return batches.counts(self._store, self.id)

    def info(self) -> BatchInfo:
        """Its agent, tenant, times and counts, what it has cost so far, and its budget."""
        return BatchInfo.of(batches.load(self._store, self.id))

    def errors(self) -> dict[str, int]:
        """How many of its items have failed with each error code, the commonest first. It reads each of them."""
        failed = batches.items(self._store, self.id, Status.FAILED)
        return dict(Counter(run.error.code for run in failed if run.error).most_common())

    def run(self, key: str) -> Run[T]:
        """The run of the item with this key. Raises `NotFound` if there is none."""
        for found in runs.load_many(self._store, [item_id(self.id, encodable(str(key)))]):
            return Run(self._core, found.id, self._output)
        raise NotFound(f"The batch {self.id} has no item {str(key)[:100]!r}. It may have expired.")

    def results(self, timeout: float | None = None) -> Iterator[BatchResult[T]]:
        """Each item once, in the order they end, until all have. Raises `TimeoutError` after `timeout` seconds."""
        return iter(self._results(timeout))

    def cancel(self, *, by: str | None = None) -> int:
        """Cancels the items that have not ended, and gives their number."""
        cancelled = 0
        # The newest first, so that no item is let in only to be cancelled.
        while unfinished := runs.unfinished_ids(self._store, self.id)[::-1]:
            cancelled += controls.cancel_all(
                self._store, unfinished, "Its batch was cancelled.", self._core.caller.by(by)
            )
        return cancelled

    def retry(
        self,
        *,
        codes: Iterable[str] | None = None,
        max_steps: int | None = None,
        secrets: Given | None = None,
        by: str | None = None,
    ) -> int:
        """Retries the items that failed, or only those with these error `codes`, and gives their number.

        Each gets these `secrets`. `errors()` has the codes that there are.

            batch.retry(codes=["model_unavailable", "budget_spent"])
        """
        wanted, retried = _checked_codes(codes), 0
        with batches.retrying(self._store, self.id) as go_on:
            for run in batches.items(self._store, self.id, Status.FAILED):
                if wanted is None or (run.error and run.error.code in wanted):
                    go_on()
                    with suppress(Conflict, NotFound):
                        Run(self._core, run.id).retry(max_steps=max_steps, secrets=secrets, by=by)
                        retried += 1
        return retried

    def top_up(self, budget: Budget, *, by: str | None = None) -> None:
        """Adds to the budget that its items share."""
        more = checks.top_up(budget)
        controls.top_up(self._store, [limit("batch_budget", self.id)], more, by=self._core.caller.by(by))

    def _results(self, timeout: float | None) -> Feed[BatchResult[T]]:
        reader = ResultReader(self._store, self.id, lambda run: Run[T](self._core, run.id, self._output)._value(run))

        def read() -> tuple[list[BatchResult[T]], bool]:
            results = reader.read()
            while not results and not reader.caught_up:
                results = reader.read()
            return results, reader.done

        return Feed(self._core, reader.channel, read, timeout, f"The batch {self.id} did not end")


class AsyncBatch(Generic[T]):
    """`Batch` for asyncio."""

    def __init__(self, batch: Batch[T]) -> None:
        self.id = batch.id
        self._sync = batch

    async def run(self, key: str) -> AsyncRun[T]:
        """See `Batch.run`."""
        return AsyncRun(await asyncio.to_thread(self._sync.run, key))

    def results(self, timeout: float | None = None) -> AsyncIterator[BatchResult[T]]:
        """`Batch.results`, for `async for`."""
        return aiter(self._sync._results(timeout))

    counts = threaded(Batch.counts)
    info = threaded(Batch.info)
    errors = threaded(Batch.errors)
    cancel = threaded(Batch.cancel)
    retry = threaded(Batch.retry)
    top_up = threaded(Batch.top_up)


def _checked_codes(codes: Iterable[str] | None) -> set[str] | None:
    if codes is None:
        return None
    if isinstance(codes, Iterable) and not isinstance(codes, str):
        listed = list(codes)
        if all(isinstance(code, str) for code in listed):
            return set(listed)
    raise InvalidInput(f"codes={codes!r:.60} is not a list of error codes. Write codes=['step_timeout'].", "codes")
