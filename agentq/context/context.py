"""What a node gets."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_type_hints, overload

from agentq.context.base import ReadContext
from agentq.context.definition import Definition
from agentq.context.engine import Engine
from agentq.context.environment import Environment
from agentq.context.llm import LLM
from agentq.context.memory import Memory
from agentq.context.scope import Cursor, Scope, load
from agentq.context.storage import Storage
from agentq.core.codec import Stored, value_type
from agentq.core.loop import awaitable, offload, resolve
from agentq.core.run_context import RunFacts
from agentq.errors import ConfigError
from agentq.llm.messages import Message

if TYPE_CHECKING:
    from agentq.graph.graph import Graph

T = TypeVar("T")
A = TypeVar("A")


@dataclass(frozen=True)
class Branch(Generic[T]):
    """What one branch ended with. `ctx.adopt` takes on its history and storage."""

    output: T
    _scope: Scope = field(repr=False)


class Context(ReadContext):
    """A node that suspends or is retried is entered again from its top, and these calls give what they gave before.

    So keep every other side effect inside `once`. In an async node, use the forms that begin with `a`.
    """

    storage: Storage

    def __init__(self, run: RunFacts, node: str, scope: Scope, agent: Definition, engine: Engine) -> None:
        super().__init__(run, node, scope.model_copy(update={"storage": dict(scope.storage)}), engine.load_history)
        self._agent = agent
        self._engine = engine
        self._history = engine.open_history(scope.head)
        self.attempt = engine.attempt_number
        self.storage = Storage(self._scope.storage)
        self.llm = LLM(self, agent, engine, self._scope, self._history)
        self.environment = Environment(engine, self._scope)
        self.memory = Memory(engine)

    @property
    def history(self) -> list[Message]:
        return self._history.messages

    def once(self, name: str, function: Callable[[], T | Awaitable[T]], *, output: Any = None) -> T:
        """Calls `function` and records its result, which must fit its return annotation, `output`, or plain JSON."""
        if not callable(function):
            raise ConfigError(f"once({name!r}, ...) needs a function, and got its result. Put `lambda:` before it.")
        kind = value_type(output or _return_type(function))

        def call() -> Stored:
            before = dict(self._scope.storage), self._history.changes
            result = resolve(function())
            if (self._scope.storage, self._history.changes) != before:
                raise ConfigError(
                    f"once({name!r}) changed ctx.storage or the history. A later entry skips the function and would "
                    "lose that: return the value, and make the change after it."
                )
            return kind.store(result)

        stored = self._engine.remember("once", name, call)
        result: T = load(kind, stored, f"the result of once({name!r})")
        return result

    def sleep(self, duration: float | timedelta) -> None:
        """Waits on no worker. A number is seconds."""
        self._engine.sleep(_seconds(duration))

    @overload
    def ask(self, question: str, *, timeout: float | timedelta | None = None) -> str: ...
    @overload
    def ask(self, question: str, *, answer: type[T], timeout: float | timedelta | None = None) -> T: ...
    def ask(self, question: str, *, answer: Any = str, timeout: float | timedelta | None = None) -> Any:
        """Waits, on no worker, for a person's answer through `run.answer`. Raises `TimeoutError` if none comes."""
        return self._engine.ask(question, value_type(answer), None if timeout is None else _seconds(timeout))

    def branch(self, branches: Sequence[tuple[Graph[A, T], A]]) -> list[Branch[T]]:
        """Runs each graph on its input, all at once, each on a copy of this context. Results keep this order.

        The node lists the graphs that it may run in its `branches=` option.
        """
        scope = self._sealed_scope()
        cursors = []
        for graph, value in branches:
            path = f"{self.node}/{graph.name}"
            if self._agent.graphs.get(path) is not graph:
                raise ConfigError(f"The node {self.node!r} cannot run {graph.name!r}. List it in the node's branches=.")
            cursors.append(Cursor(phase="start", node=path, value=graph.start.input.store(value), scope=scope))
        outcomes = self._engine.run_branches(cursors)
        return [
            Branch(load(graph.finish.output, outcome.value, f"the output of {graph.name!r}"), outcome.scope)
            for (graph, _), outcome in zip(branches, outcomes, strict=True)
        ]

    def adopt(self, branch: Branch[Any]) -> None:
        """Goes on with the branch's history, storage and system prompt in place of this context's."""
        self._history.move_to(branch._scope.head)
        self._scope.system = branch._scope.system
        self._scope.storage.clear()
        self._scope.storage.update(branch._scope.storage)

    asleep = awaitable(sleep)

    async def aonce(self, name: str, function: Callable[[], T | Awaitable[T]], *, output: Any = None) -> T:
        return await offload(lambda: self.once(name, function, output=output))

    @overload
    async def aask(self, question: str, *, timeout: float | timedelta | None = None) -> str: ...
    @overload
    async def aask(self, question: str, *, answer: type[T], timeout: float | timedelta | None = None) -> T: ...
    async def aask(self, question: str, *, answer: Any = str, timeout: float | timedelta | None = None) -> Any:
        return await offload(lambda: self.ask(question, answer=answer, timeout=timeout))

    async def abranch(self, branches: Sequence[tuple[Graph[A, T], A]]) -> list[Branch[T]]:
        return await offload(lambda: self.branch(branches))

    async def aadopt(self, branch: Branch[Any]) -> None:
        """Also loads the branch's history, so that reading it does not block the loop."""
        self.adopt(branch)
        await offload(lambda: self.history)

    def _sealed_scope(self) -> Scope:
        self._engine.seal_history()
        return self._scope.model_copy(update={"head": self._history.head, "storage": dict(self._scope.storage)})


def _seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _return_type(function: Callable[..., Any]) -> Any:
    if isinstance(function, type):
        return function
    try:
        return get_type_hints(function).get("return", Any)
    except (NameError, TypeError):
        return Any
