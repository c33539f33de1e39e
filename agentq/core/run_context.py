"""What every context knows: which run it serves, and the agent's dependencies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from agentq.errors import ConfigError

T = TypeVar("T")


class Dependencies(Protocol):
    """A mapping from types to objects, or a container with `get(type)`."""

    @property
    def get(self) -> Callable[..., Any]: ...


@dataclass(frozen=True)
class RunFacts:
    """What stays the same for all of a run's code."""

    id: str
    agent: str
    tenant: str | None
    thread: str | None
    metadata: Mapping[str, str]
    dependencies: Dependencies
    secrets: Mapping[str, str] = field(default_factory=dict)


class RunContext:
    """What every context knows of its run. A tool's `enabled` test can count on this much."""

    def __init__(self, run: RunFacts, node: str) -> None:
        self._dependencies = run.dependencies
        self.run_id = run.id
        """The id of the run."""
        self.agent = run.agent
        """The name of the run's agent."""
        self.tenant = run.tenant
        """The tenant that the run was submitted for, if any."""
        self.thread = run.thread
        """The name of the run's thread, if it has one."""
        self.metadata: Mapping[str, str] = run.metadata
        """What was passed as `metadata=` when the run was submitted."""
        self.secrets: Mapping[str, str] = run.secrets
        """What was passed as `secrets=` for the run, or for its parent. Read one where it is used: in anything that
        is stored, such as a node's output or a tool's result, it becomes `***`."""
        self.node = node
        """The path of the node or subgraph, such as `research/ask`."""

    def dependency(self, kind: type[T]) -> T:
        """The object that the agent's `dependencies` give for this type, in this process.

        Raises:
            ConfigError: If they have none.
        """
        found: T | None = self._dependencies.get(kind)
        if found is None:
            name = getattr(kind, "__name__", kind)
            raise ConfigError(f"The agent {self.agent!r} has no {name}. Pass dependencies={{{name}: ...}} to it.")
        return found
