"""The calls with which a node or a tool starts other agents' runs."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeVar, overload

from agentq.core.loop import offload
from agentq.store.outcomes import BatchResult

T = TypeVar("T")
Out = TypeVar("Out", covariant=True)
Inputs = Iterable[Any] | Mapping[Any, Any]

_CONCURRENCY = 100


class Runnable(Protocol[Out]):
    """An `Agent`."""

    name: str

    def invoke(self, input: Any) -> Out: ...


class ChildRuns(Protocol):
    """`engine/child_runs.py` provides it."""

    def run(self, agent: object, input: Any) -> Any: ...
    def map(self, agent: object, inputs: Inputs, concurrency: int) -> list[BatchResult[Any]]: ...


class StartsRuns:
    """The part of a context that starts child runs."""

    _child_runs: ChildRuns

    @overload
    def run(self, agent: Runnable[T], input: Any) -> T: ...
    @overload
    def run(self, agent: str, input: Any) -> Any: ...
    def run(self, agent: object, input: Any) -> Any:
        """Runs an agent as a child run, waits for it on no worker, and gives its output, as its type.

            verdict = ctx.run(reviewer, draft)

        The child has a history of its own. It shares this run's budget, tenant, metadata, secrets and files, and is
        cancelled with it. When it has ended, the node or tool is entered again from its top, and must give the same
        input. If its failure fails this run, `run.retry()` starts a new child.

        Args:
            agent: An `Agent`, or the name of one. This app or another in its namespace must host it.
            input: A prompt, or whatever its strategy takes.

        Raises:
            RunFailed: The child failed. The error has the child's `code`.
            RunCancelled: Someone cancelled the child alone.
            InvalidInput: The input does not fit the agent's type.
        """
        return self._child_runs.run(agent, input)

    @overload
    def map(self, agent: Runnable[T], inputs: Inputs, *, concurrency: int = ...) -> list[BatchResult[T]]: ...
    @overload
    def map(self, agent: str, inputs: Inputs, *, concurrency: int = ...) -> list[BatchResult[Any]]: ...
    def map(self, agent: object, inputs: Inputs, *, concurrency: int = _CONCURRENCY) -> list[BatchResult[Any]]:
        """Starts a child run for each input, as `run` does, and gives how each ended, in the inputs' order.

            for item in ctx.map(extractor, names, concurrency=20):
                print(item.key, item.error or item.output)

        An item that fails, is cancelled or has an invalid input has an `error`, and fails nothing else. If the run's
        own budget has `when_spent="fail"` and stops items, this raises `RunFailed` with the code `budget_spent`.

        Args:
            agent: An `Agent`, or the name of one.
            inputs: Up to 50,000, the same at each entry. A dict's keys become the items' keys, which are otherwise
                their positions.
            concurrency: The most child runs that are under way at once, from 1 to 1,000.
        """
        return self._child_runs.map(agent, inputs, concurrency)

    @overload
    async def arun(self, agent: Runnable[T], input: Any) -> T: ...
    @overload
    async def arun(self, agent: str, input: Any) -> Any: ...
    async def arun(self, agent: object, input: Any) -> Any:
        """`run`, for async code. Several that are awaited together still run in turn: `amap` runs many at once."""
        return await offload(lambda: self._child_runs.run(agent, input))

    @overload
    async def amap(self, agent: Runnable[T], inputs: Inputs, *, concurrency: int = ...) -> list[BatchResult[T]]: ...
    @overload
    async def amap(self, agent: str, inputs: Inputs, *, concurrency: int = ...) -> list[BatchResult[Any]]: ...
    async def amap(self, agent: object, inputs: Inputs, *, concurrency: int = _CONCURRENCY) -> list[BatchResult[Any]]:
        """`map`, for async code."""
        return await offload(lambda: self._child_runs.map(agent, inputs, concurrency))
