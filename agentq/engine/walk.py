"""Follows edges, into subgraphs and out of them, until it reaches a node that has work to do or the finish."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from typing import Any, Literal

from agentq.context.base import ReadContext
from agentq.context.scope import Cursor, Options
from agentq.core.codec import Stored, ValueType
from agentq.core.run_context import RunContext
from agentq.engine import contexts
from agentq.errors import RunFailed, Unstorable, describe
from agentq.graph.blueprint import Blueprint
from agentq.graph.graph import join, parent
from agentq.graph.kinds import SubgraphNode
from agentq.graph.stages import REFUSED
from agentq.store.records import NewEvent, Progress
from agentq.store.schema import RunRecord
from agentq.store.store import Store

_HOPS = 1000
_NOTHING = object()


@dataclass(frozen=True)
class Arrival:
    path: str
    value: Any
    finished: bool = False


class Walk:
    def __init__(self, agent: Blueprint, run: RunRecord, store: Store, start: Cursor) -> None:
        self.agent = agent
        self.run = run
        self.store = store
        self.scope = start.scope.model_copy()
        self.frames = list(start.frames)
        self.at = start.node
        self.progress = Progress()
        self._children = start.children
        self._unchecked: Any = _NOTHING

    def cursor(self, phase: Literal["before", "running", "after"], path: str, value: Stored) -> Cursor:
        return Cursor(
            phase=phase, node=path, value=value, scope=self.scope, frames=self.frames, children=self._children + 1
        )

    def context(self, path: str) -> ReadContext:
        return contexts.read_only(self.agent, self.run, path, self.scope, self.store)

    def hook(self, point: str, path: str, value: Any) -> Any:
        if not self.agent.hooks.at[point]:
            return value
        if (changed := self.agent.hooks.apply(point, self.context(path), value)) is not value:
            self._unchecked = changed
        return changed

    def stored(self, kind: ValueType[Any], value: Any, what: str) -> Stored:
        """A value was checked when it was loaded or took its edge, unless a hook has made it since."""
        try:
            return kind.store(value) if value is self._unchecked else kind.keep(value)
        except Unstorable as error:
            raise RunFailed(f"{what} cannot be stored: {error}", "invalid_output") from None

    def emit(self, type: str, path: str, step: str | None = None, /, **data: Any) -> None:
        self.progress.events.append(NewEvent(type, data, path, step))

    def enter(self, path: str, value: Any) -> Arrival:
        return self.leave(*self._open(path, value))

    def leave(self, path: str, value: Any) -> Arrival:
        for _ in range(_HOPS):
            try:
                path, value = self._take_edge(path, value)
            except Exception as error:
                path, value = self._rescued(path, error)
                continue
            node, around = self.agent.nodes[path], parent(path)
            if isinstance(node, SubgraphNode):
                path, value = self._open(path, value)
            elif node is self.agent.graphs[around].finish:
                value = self._close(around, value)
                if not self.frames:
                    return Arrival(path, value, finished=True)
                path = around
            elif node is not self.agent.graphs[around].start:
                return Arrival(path, value)
        raise RunFailed(f"The edges around {path!r} loop without reaching a node that does work.", "max_steps")

    def unwind(self, path: str, subgraph: str) -> str:
        """Leaves every graph from the node at `path` out to `subgraph`, that one included."""
        while path != subgraph:
            path = parent(path)
            self.scope.options = self.frames.pop()
            self.emit("subgraph_finished", path)
        return path

    def _rescued(self, path: str, error: Exception) -> tuple[str, Any]:
        """The subgraph around `path` whose error hook supplies an output, and that output."""
        at = parent(path)
        while isinstance(node := self.agent.nodes.get(at), SubgraphNode):
            if (supplied := self.agent.hooks.rescue("on_subgraph_error", self.context(at), error)) is not None:
                self.emit("problem_reported", path, message=self.store.settings.redact(describe(error)))
                return self.unwind(path, at), node.output.check(supplied)
            at = parent(at)
        raise error

    def _open(self, path: str, value: Any) -> tuple[str, Any]:
        self.frames.append(self.scope.options)
        self.scope.options = self._options(path)
        if path:
            self.emit("subgraph_started", path)
        return join(path, "start"), self.hook("before_subgraph" if path else "before_run", path, value)

    def _close(self, path: str, value: Any) -> Any:
        self.scope.options = self.frames.pop()
        if path:
            self.emit("subgraph_finished", path)
        return self.hook("after_subgraph" if path else "after_run", path, value)

    def _options(self, path: str) -> Options:
        graph = self.agent.graphs[path]
        options, ctx = self.scope.options, RunContext(contexts.facts(self.agent, self.run), path)
        names = options.tools if graph.tools is None else list(graph.tools.by_name(ctx))
        if extra := graph.extra_tools.by_name(ctx):
            names = list(dict.fromkeys([*(self.agent.tools.by_name(ctx) if names is None else names), *extra]))
        return options.model_copy(update={"tools": names, "model": graph.model or options.model})

    def _take_edge(self, path: str, value: Any) -> tuple[str, Any]:
        self.at = path
        node, ctx = self.agent.nodes[path], self.context(path)
        for edge in node.edges:
            if (passed := edge.offer(ctx, value)) is REFUSED:
                continue
            target = join(parent(path), edge.target.name)
            try:
                # Validators are applied once, so a value that has been through them passes as it is.
                checked = passed is value and value is not self._unchecked
                if not (checked and edge.target.input.takes_as_it_is(value, node.output)):
                    passed, self._unchecked = edge.target.input.check(passed), _NOTHING
            except ValueError as error:
                problem = f"{target!r} takes {edge.target.input.name}, but {path!r} gave it {reprlib.repr(passed)}"
                raise RunFailed(f"{problem}: {describe(error)}", "invalid_output") from None
            self.emit("edge_taken", path, target=target)
            return target, passed
        tried = ", ".join(f"{edge.target.name!r} ({edge.label})" for edge in node.edges)
        raise RunFailed(
            f"No edge from {path!r} accepts {repr(value)[:300]}. Tried: {tried}. Add an edge with no condition last.",
            "no_edge",
        )
