"""An agent as the engine needs it: its parts, and its nodes and tools by path."""

import hashlib
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from agentq.context.base import ReadContext
from agentq.context.memory import MemoryStore
from agentq.core.annotations import defining
from agentq.core.budget import Budget
from agentq.core.codec import digest
from agentq.core.run_context import Dependencies, RunContext
from agentq.core.signals import Misfit
from agentq.errors import ConfigError, choices
from agentq.graph.graph import all_graphs, join, parent
from agentq.graph.hooks import HookChain
from agentq.graph.kinds import AnyGraph, FunctionNode, SubgraphNode
from agentq.graph.node import Node
from agentq.llm.endpoints import Choice
from agentq.tools.registry import ToolRegistry
from agentq.tools.tool import AnyTool

LIBRARIES = tuple(
    f"{folder}/"
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib", "scripts")),
        *site.getsitepackages(),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)
"""The folders of installed code. Workers with the same app may each have loaded other modules from there."""
# Raise it with each new kind of journal entry. A worker that cannot replay one then sees a deploy, and holds the step.
_JOURNALS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Blueprint:
    name: str
    description: str
    graph: AnyGraph
    system: str | Callable[[ReadContext], str] | None
    model: Choice
    tools: ToolRegistry
    hooks: HookChain
    max_steps: int
    max_tokens: int
    effort: str | None
    dependencies: Dependencies
    memory: MemoryStore | None
    budget: Budget | None
    retention: float | None
    interrupt_before: Sequence[str]
    interrupt_after: Sequence[str]
    interrupt_timeout: float | None
    id_generator: Callable[[], str] | None
    handoffs: Mapping[str, str] = field(default_factory=dict)
    """The agent that each of its handoff tools leads to. Hosting adds those, since agents may name each other."""

    @cached_property
    def graphs(self) -> Mapping[str, AnyGraph]:
        return dict(all_graphs(self.graph))

    @cached_property
    def nodes(self) -> Mapping[str, Node[Any, Any]]:
        return {join(path, node.name): node for path, graph in self.graphs.items() for node in graph.nodes}

    def check(self) -> None:
        """Finds the mistakes that show only beside the agent's options. `graph/checks.py` finds a graph's own."""
        self._check_interrupts()
        self._check_tests()

    def _check_tests(self) -> None:
        """An edge would take a tool's plain function for a test, and call it unasked."""
        tests = [stage.which for node in self.nodes.values() for edge in node.edges for stage in edge.stages]
        for tool in self.declared_tools():
            if tool.function in tests:
                raise ConfigError(
                    f"An edge of the agent {self.name!r} would call the function of a tool as its test. "
                    f"Give its name, {tool.name!r}, to on_tool_call or on_tool_result."
                )

    def _check_interrupts(self) -> None:
        steps = [path for path, node in self.nodes.items() if type(node) not in (Node, SubgraphNode)]
        for path in (*self.interrupt_before, *self.interrupt_after):
            if path not in steps:
                raise ConfigError(f"The agent {self.name!r} has no node {path!r} to interrupt. {choices(path, steps)}")

    def current_path(self, stored: str) -> str:
        """Where a stored path leads in this code, through the former names of its nodes."""
        if stored in self.nodes or stored in self.graphs:
            return stored
        path = ""
        for name in stored.split("/"):
            siblings = self.graphs[path].nodes if path in self.graphs else []
            path = join(path, next((node.name for node in siblings if name in node.formerly), name))
        if path not in self.nodes and path not in self.graphs:
            raise Misfit(
                f"the agent {self.name!r} has no node {stored!r}. "
                f"If it was renamed, give it formerly=[{stored.rpartition('/')[2]!r}]."
            )
        return path

    def tools_at(self, path: str) -> dict[str, AnyTool]:
        """The tools that are declared around a node. An inner one hides an outer one of its name."""
        return {name: tool for registry in self._registries(path) for name, tool in registry.by_name().items()}

    def enabled_tools(self, ctx: RunContext, names: Iterable[str] | None, own: bool = False) -> dict[str, AnyTool]:
        """Those of these tools, or else of the agent's, that a run may use at its node. `own` adds the node's."""
        known = {name: tool for each in self._registries(ctx.node) for name, tool in each.by_name(ctx).items()}
        wanted = [*(self.tools.by_name(ctx) if names is None else names)]
        if own and isinstance(node := self.nodes[ctx.node], FunctionNode):
            wanted += node.tools.by_name(ctx)
        return {name: known[name] for name in wanted if name in known and known[name]._is_enabled(ctx)}

    def tool_at(self, path: str, name: str) -> AnyTool | None:
        return next((tool for each in reversed(self._registries(path)) if (tool := each._find(name))), None)

    def declared_tools(self) -> Iterator[AnyTool]:
        registries = {id(registry): registry for path in self.nodes for registry in self._registries(path)}
        return (tool for registry in registries.values() for tool in registry.declared.values())

    def named_queues(self) -> set[str]:
        nodes = (node for node in self.nodes.values() if isinstance(node, FunctionNode))
        return {
            queue for queue in (*(node.queue for node in nodes), *(t.queue for t in self.declared_tools())) if queue
        }

    @cached_property
    def version(self) -> str:
        """A digest of its code. It tells a deploy from a node that is not repeatable."""
        functions = [defining(node.function) for node in self.nodes.values() if isinstance(node, FunctionNode)]
        files = {code.co_filename for item in functions if (code := getattr(item, "__code__", None))}
        # A node calls more than its own module, so every loaded module that is no library counts too.
        own = _own_module_digests(tuple(sys.modules))
        return digest(sorted({*map(_file_digest, files), *own}), list(self.nodes), _JOURNALS, size=6)

    def _registries(self, path: str) -> list[ToolRegistry]:
        around: list[ToolRegistry] = []
        if isinstance(node := self.nodes.get(path), FunctionNode):
            around.append(node.tools)
        while path:
            path = parent(path)
            if graph := self.graphs.get(path):
                around += [graph.extra_tools, *([] if graph.tools is None else [graph.tools])]
        return [self.tools, *reversed(around)]


def reachable(agents: Mapping[str, Blueprint], start: str) -> list[str]:
    """This agent, and those that a run of it can be handed to in one step or several."""
    found, ahead = [], [start]
    while ahead:
        if (name := ahead.pop(0)) not in found:
            found.append(name)
            ahead += agents[name].handoffs.values()
    return found


@lru_cache(maxsize=1)
def _own_module_digests(names: tuple[str, ...]) -> frozenset[str]:
    """Kept, since thousands of modules may be loaded, and each agent asks."""
    files = (getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in names)
    return frozenset(_module_digest(file) for file in files if isinstance(file, str) and not file.startswith(LIBRARIES))


def _file_digest(file: str) -> str:
    try:
        return hashlib.blake2b(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""


_module_digest = cache(_file_digest)
