"""Goes through a batch's items in the order they ended."""

from collections.abc import Callable
from typing import Generic, TypeVar

from agentq.store import batches, runs
from agentq.store.outcomes import BatchResult, RunError
from agentq.store.schema import RunRecord, Status
from agentq.store.store import Store

T = TypeVar("T")


class ResultReader(Generic[T]):
    """An item that was retried is listed each time it ends, and read once. `output` reads a succeeded item's."""

    def __init__(self, store: Store, batch_id: str, output: Callable[[RunRecord], T]) -> None:
        self.channel = store.key("has_ended", batch_id)
        """Where the store says that there may be more."""
        self.counts: dict[Status, int] = {}
        self.seen: set[str] = set()
        self.caught_up = False
        """The last page reached the end of what was stored."""
        self._store = store
        self._batch_id = batch_id
        self._output = output
        self._position = 0

    @property
    def done(self) -> bool:
        return self.caught_up and not any(number for status, number in self.counts.items() if not status.ended)

    def read(self, count: int = batches.PAGE) -> list[BatchResult[T]]:
        """Up to `count` more results. If it raises, the reader stays where it was."""
        counts = batches.counts(self._store, self._batch_id)  # Read first, so that a settled batch's list is whole.
        count = min(count, batches.PAGE)
        ids = batches.ended(self._store, self._batch_id, self._position)[:count]
        new = [id for id in dict.fromkeys(ids) if id not in self.seen]
        results = [self._result(run) for run in runs.load_many(self._store, new) if run.status.ended]
        self._position += len(ids)
        self.seen.update(result.run_id for result in results)
        self.counts, self.caught_up = counts, len(ids) < count
        return results

    def _result(self, run: RunRecord) -> BatchResult[T]:
        if run.error:
            return BatchResult(run.key or "", run.id, run.status, None, RunError(**dict(run.error)))
        return BatchResult(run.key or "", run.id, run.status, self._output(run), None)
