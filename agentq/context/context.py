"""What a node gets."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from inspect import Signature
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin, overload

from pydantic import PydanticUserError
from typing_extensions import TypeForm

from agentq.context.base import ReadContext
from agentq.context.definition import Definition
from agentq.context.engine import Engine
from agentq.context.environment import Environment
from agentq.context.llm import LLM, next_request
from agentq.context.memory import Memory
from agentq.context.review import Review, review
from agentq.context.scope import Cursor, Scope, load
from agentq.context.storage import Storage
from agentq.core.annotations import Annotations, defining, signature_of
from agentq.core.codec import Stored, value_type
from agentq.core.limits import check_duration
from agentq.core.loop import awaitable, offload, resolve
from agentq.core.run_context import RunFacts
from agentq.errors import ConfigError, Unstorable
from agentq.files.handles import Files
from agentq.llm.messages import Message
from agentq.tools.child_runs import StartsRuns

if TYPE_CHECKING:
    from agentq.graph.graph import Graph

T = TypeVar("T")
A = TypeVar("A")


@dataclass(frozen=True)
class Branch(Generic[T]):
    """What one branch ended with. `ctx.adopt` takes on its history and storage."""

    output: T
    _scope: Scope = field(repr=False)
    _steers_taken: int = field(default=0, repr=False)


class Context(ReadContext, StartsRuns):
    """A node that suspends or is retried is entered again from its top, and these calls give what they gave before.

    So keep every other side effect inside `once`. In an async node, use the forms that begin with `a`.
    """

    storage: Storage
    """Typed values that last for the run. A write commits with the node, or not at all."""

    def __init__(self, run: RunFacts, node: str, scope: Scope, agent: Definition, engine: Engine) -> None:
        own = scope.model_copy(update={"storage": dict(scope.storage)})
        super().__init__(
            run, node, own, engine.load_history, engine.fetch, partial(next_request, agent), engine.open_files
        )
        self._agent = agent
        self._engine = engine
        self._child_runs = engine.child_runs
        self._history = engine.open_history(scope.head)
        self.attempt = engine.attempt_number
        """Which attempt at this node it is, from 1."""
        self.storage = Storage(self._scope.storage, engine.fetch)
        self.llm = LLM(self, agent, engine, self._scope, self._history)
        """Calls the model, and has the system prompt, the history and the tools that it is sent."""
        self.environment = Environment(engine, self._scope)
        """Runs tool calls, each as a task of its own."""
        self.memory = Memory(engine)
        """Values that all of the tenant's runs share. A write takes effect at once."""

    @cached_property
    def files(self) -> Files:
        """The files that the run shares with its whole tree, on any worker: `read`, `write`, `list` and `attach`."""
        return self._engine.open_files()

    @property
    def history(self) -> list[Message]:
        """The conversation as the model sees it, with this node's changes. Change it through `llm`."""
        return self._history.messages

    @overload
    def once(self, name: str, function: Callable[[], Awaitable[T]], *, output: None = None) -> T: ...
    @overload
    def once(self, name: str, function: Callable[[], T], *, output: None = None) -> T: ...
    @overload
    def once(self, name: str, function: Callable[[], object], *, output: TypeForm[T]) -> T: ...
    @overload
    def once(self, name: str, function: Callable[[], object], *, output: Any) -> Any: ...
    def once(self, name: str, function: Callable[[], object], *, output: Any = None) -> Any:
        """Calls `function` and records its result. A later entry of the node gets the result, and skips the call.

            charge = ctx.once("charge", lambda: payments.charge(order))

        Args:
            name: Names the call in the record, and in errors.
            function: Takes no arguments, and may be async. It may make no context call, and change no storage.
            output: A type to validate the result as, in place of the function's return annotation. With neither, the
                result comes back as the function gave it.

        Raises:
            ValueError: The result does not fit its type, or cannot be stored.
        """
        if not callable(function):
            raise ConfigError(f"once({name!r}, ...) needs a function, and got its result. Put `lambda:` before it.")
        kind = value_type(_return_type(function) if output is None else output)

        def call() -> Stored:
            before = dict(self._scope.storage), self._history.changes
            result = resolve(function())
            if (self._scope.storage, self._history.changes) != before:
                raise ConfigError(
                    f"once({name!r}) changed ctx.storage or the history. A later entry skips the function and would "
                    "lose that: return the value, and make the change after it."
                )
            try:
                return kind.store(result)
            except Unstorable as error:
                raise Unstorable(f"The result of once({name!r}) cannot be stored: {error}", error.field) from None

        stored = self._engine.remember("once", name, call)
        return load(kind, stored, f"the result of once({name!r})")

    def sleep(self, duration: float | timedelta) -> None:
        """Waits on no worker, for a `timedelta` or a number of seconds. The node is then entered again."""
        self._engine.sleep(check_duration(duration, "The length of ctx.sleep"))

    @overload
    def ask(self, question: str, *, timeout: float | timedelta | None = None) -> str: ...
    @overload
    def ask(self, question: str, *, answer: type[T], timeout: float | timedelta | None = None) -> T: ...
    def ask(self, question: str, *, answer: Any = str, timeout: float | timedelta | None = None) -> Any:
        """Waits, on no worker, for a person's answer through `run.answer`.

            if ctx.ask("Refund the order?", answer=bool, timeout=timedelta(days=2)): ...

        Args:
            question: The text that the person sees. It must be the same at each entry of the node.
            answer: The answer's type. If its validators refuse an answer, the question is asked again with the reason.
            timeout: A `timedelta` or seconds. By default the wait has no end.

        Raises:
            TimeoutError: No answer came in time.
        """
        return self._engine.ask(question, value_type(answer), _timeout(timeout, "ask"))

    def review(self, name: str, value: T, *, output: Any = None, timeout: float | timedelta | None = None) -> Review[T]:
        """Waits, on no worker, for a person to approve the value, edit it or send it back, as they would a tool call.

            found = ctx.review("plan", plan)
            return found.value if found.approved else revise(plan, found.reason)

        Args:
            name: Names the pending item, whose `arguments` have the value under this name too.
            output: The type that an edit must fit. By default, the value's own class.
            timeout: A `timedelta` or seconds. By default the wait has no end.

        Raises:
            TimeoutError: Nobody decided in time.
        """
        kind = value_type(type(value) if output is None else output)
        return review(self._engine, name, value, kind, _timeout(timeout, "review"))

    def branch(self, branches: Iterable[tuple[Graph[A, T], A]]) -> list[Branch[T]]:
        """Runs each graph on its input, all at once, each on a copy of this context. Results keep this order.

        The node lists the graphs that it may run in its `branches=` option.
        """
        branches, scope = list(branches), self._sealed_scope()
        cursors = []
        for graph, value in branches:
            path = f"{self.node}/{graph.name}"
            if self._agent.graphs.get(path) is not graph:
                raise ConfigError(f"The node {self.node!r} cannot run {graph.name!r}. List it in the node's branches=.")
            cursors.append(Cursor(phase="start", node=path, value=graph.start.input.store(value), scope=scope))
        outcomes, taken = self._engine.run_branches(cursors), self._engine.steers_taken
        return [
            Branch(load(graph.finish.output, outcome.value, f"the output of {graph.name!r}"), outcome.scope, taken)
            for (graph, _), outcome in zip(branches, outcomes, strict=True)
        ]

    def adopt(self, branch: Branch[Any]) -> None:
        """Goes on with the branch's history, storage and system prompt in place of this context's.

        A steer that has joined since the branch began is kept, after the branch's messages.
        """
        steers = self._engine.steers_since(branch._steers_taken)
        self._history.move_to(branch._scope.head)
        if steers:
            self._history.append(steers)
        self._scope.system = branch._scope.system
        self._scope.storage.clear()
        self._scope.storage.update(branch._scope.storage)

    asleep = awaitable(sleep)

    @overload
    async def aonce(self, name: str, function: Callable[[], Awaitable[T]], *, output: None = None) -> T: ...
    @overload
    async def aonce(self, name: str, function: Callable[[], T], *, output: None = None) -> T: ...
    @overload
    async def aonce(self, name: str, function: Callable[[], object], *, output: TypeForm[T]) -> T: ...
    @overload
    async def aonce(self, name: str, function: Callable[[], object], *, output: Any) -> Any: ...
    async def aonce(self, name: str, function: Callable[[], object], *, output: Any = None) -> Any:
        """`once`, for async code."""
        return await offload(lambda: self.once(name, function, output=output))

    @overload
    async def aask(self, question: str, *, timeout: float | timedelta | None = None) -> str: ...
    @overload
    async def aask(self, question: str, *, answer: type[T], timeout: float | timedelta | None = None) -> T: ...
    async def aask(self, question: str, *, answer: Any = str, timeout: float | timedelta | None = None) -> Any:
        """`ask`, for async code."""
        return await offload(lambda: self.ask(question, answer=answer, timeout=timeout))

    async def areview(
        self, name: str, value: T, *, output: Any = None, timeout: float | timedelta | None = None
    ) -> Review[T]:
        """`review`, for async code."""
        return await offload(lambda: self.review(name, value, output=output, timeout=timeout))

    async def abranch(self, branches: Iterable[tuple[Graph[A, T], A]]) -> list[Branch[T]]:
        """`branch`, for async code."""
        return await offload(lambda: self.branch(branches))

    async def aadopt(self, branch: Branch[Any]) -> None:
        """`adopt`, for async code. It also loads the branch's history, so that reading it does not block the loop."""
        self.adopt(branch)
        await offload(lambda: self.history)

    def _sealed_scope(self) -> Scope:
        self._engine.seal_history()
        storage = {name: self._engine.shelve(value) for name, value in self._scope.storage.items()}
        return self._scope.model_copy(update={"head": self._history.head, "storage": storage})


def _timeout(given: float | timedelta | None, method: str) -> float | None:
    return None if given is None else check_duration(given, f"The timeout of ctx.{method}")


def _return_type(function: Callable[..., Any]) -> Any:
    """What a call gives once it is awaited. Under `Any` a value is kept as it is, so that is safe where in doubt."""
    if isinstance(defined := defining(function), type):
        declared = defined
    else:
        try:
            declared = Annotations(function).evaluate(signature_of(defined).return_annotation)
        except Exception:
            return Any
    if declared is Signature.empty:
        return Any
    origin = get_origin(declared) or declared
    if isinstance(origin, type) and issubclass(origin, Awaitable):
        declared = get_args(declared)[-1] if get_args(declared) else Any
    try:
        _ = value_type(declared).adapter
    except PydanticUserError:  # Such as a protocol, or `Self`.
        return Any
    return declared
