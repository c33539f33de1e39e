"""The contexts that only read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from agentq.context.scope import Scope
from agentq.context.storage import ReadStorage
from agentq.errors import ConfigError
from agentq.llm.messages import Message
from agentq.store import histories
from agentq.store.records import RunRecord

if TYPE_CHECKING:
    from agentq.blueprint import Blueprint
    from agentq.store.store import Store

T = TypeVar("T")


class Dependencies(Protocol):
    """A mapping from types to objects, or a container with `get(type)`."""

    @property
    def get(self) -> Callable[..., Any]: ...


class RunContext:
    def __init__(self, agent: Blueprint, run: RunRecord, node: str) -> None:
        self._agent = agent
        self.run_id = run.id
        self.agent = run.agent
        self.tenant = run.tenant
        self.thread = run.thread
        self.metadata: Mapping[str, str] = run.metadata
        self.node = node

    def dependency(self, kind: type[T]) -> T:
        """The object that the agent's `dependencies` hold for this type, in this process."""
        found: T | None = self._agent.dependencies.get(kind)
        if found is None:
            name = getattr(kind, "__name__", kind)
            raise ConfigError(f"The agent {self.agent!r} has no {name}. Pass dependencies={{{name}: ...}} to it.")
        return found


class ReadContext(RunContext):
    """What conditions, transforms, hooks and system prompts get."""

    def __init__(self, agent: Blueprint, run: RunRecord, node: str, scope: Scope, store: Store) -> None:
        super().__init__(agent, run, node)
        self._run = run
        self._scope = scope
        self._store = store
        self.storage = ReadStorage(scope.storage)

    @property
    def history(self) -> list[Message]:
        """The conversation as the model sees it. It is loaded when first read."""
        return list(self._stored_history)

    @cached_property
    def _stored_history(self) -> list[Message]:
        return histories.view(self._store, self._run.space, self._scope.head)
