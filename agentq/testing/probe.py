"""Assertions about a strategy's nodes and edges."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from agentq.agent import Agent, hosted
from agentq.context.context import Context
from agentq.context.storage import StorageKey
from agentq.core.codec import value_type
from agentq.errors import choices
from agentq.graph.checks import reachable
from agentq.graph.graph import Graph, Strategy, join
from agentq.graph.kinds import AnyGraph, FunctionNode, SubgraphNode, inner_graphs
from agentq.graph.node import Node
from agentq.graph.stages import REFUSED
from agentq.llm.messages import Message
from agentq.llm.model import Model
from agentq.testing.harness import PATIENCE, local_client
from agentq.testing.script import ScriptedModel

__tracebackhide__ = True

AnyNode = Node[Any, Any]


class Given(TypedDict, total=False):
    """What earlier nodes would have left in the context."""

    storage: Mapping[StorageKey[Any], Any]
    """The values of storage keys."""
    history: Sequence[Message]
    """The conversation so far."""


class Probe:
    """Tests a strategy, or one node or subgraph of it. Finding one that is not there raises `AssertionError` too.

    What a probe runs, it runs on a real worker with the agent's tools and dependencies, without the agent's hooks
    and interrupts.

        triage = Probe(support).node("triage")
        triage.assert_routes(Triage(summary="returns", hard=True), to="deep")

    Args:
        subject: An agent or a strategy.
        model: For the nodes that need one. The agent's own model is never called.
    """

    def __init__(self, subject: Agent[Any] | Strategy[Any, Any], *, model: Model | None = None) -> None:
        self._agent: Agent[Any] = subject if isinstance(subject, Agent) else Agent("probe", strategy=subject)
        hosted([self._agent])
        self._model = model or ScriptedModel()
        self._node: AnyNode = SubgraphNode(self._agent.graph)
        self._around: tuple[tuple[str, AnyGraph], ...] = ()
        """The graphs that hold the node, outermost first, each under its name there."""
        self.path = ""

    def __repr__(self) -> str:
        return repr(self.path or self._node.name)

    @property
    def start(self) -> Probe:
        """The node at which this graph begins."""
        return self.node("start")

    @property
    def finish(self) -> Probe:
        """The node at which this graph ends."""
        return self.node("finish")

    def node(self, name: str, *, input: Any = ..., output: Any = ...) -> Probe:
        """The node, subgraph or branch at this name or path. It must have the types that are given."""
        found = self
        for part in name.split("/"):
            found = found._child(part)
        for verb, wanted, actual in (("takes", input, found._node.input), ("gives", output, found._node.output)):
            if wanted is not ... and value_type(wanted).annotation != actual.annotation:
                raise AssertionError(f"{found} {verb} {actual.name}, not {value_type(wanted).name}.")
        return found

    def subgraph(self, name: str, *, input: Any = ..., output: Any = ...) -> Probe:
        """As `node`, but what it finds must be a subgraph."""
        found = self.node(name, input=input, output=output)
        if not isinstance(found._node, SubgraphNode):
            raise AssertionError(f"{found} is not a subgraph. Find it with .node({name!r}).")
        return found

    def assert_always_goes_to(self, target: Probe | str) -> None:
        """Every edge leads to `target`, and one of them has no condition."""
        wanted, edges = self._sibling(target), self._node.edges
        if any(edge.target is not wanted for edge in edges) or all(edge.label for edge in edges):
            actual = ", ".join(f"{edge.target.name!r} ({edge.label or 'no condition'})" for edge in edges)
            raise AssertionError(f"{self} does not always go to {wanted.name!r}. Its edges: {actual or 'none'}.")

    def assert_reaches(self, target: Probe | str) -> None:
        """Some path of one edge or more leads to `target`, whatever the conditions on the way."""
        wanted = self._sibling(target)
        if not any(wanted in reachable(edge.target) for edge in self._node.edges):
            raise AssertionError(f"No path leads from {self} to {wanted.name!r}.")

    def assert_routes(self, output: Any, *, to: Probe | str, **given: Unpack[Given]) -> Any:
        """When the node gives `output`, the first edge to accept it leads `to` there. Gives what that edge passes."""
        wanted, value = self._sibling(to), self._node.output.check(output)
        taken: list[tuple[AnyNode, Any]] = []

        def route(ctx: Context, nothing: None) -> None:
            offers = ((edge.target, edge.offer(ctx, value)) for edge in self._node.edges)
            if first := next((offer for offer in offers if offer[1] is not REFUSED), None):
                taken.append(first)

        name = "at-start" if type(self._node) is Node else self._node.name  # Every graph has its own start.
        self._run(FunctionNode(route, name=name), None, given)
        if not taken or taken[0][0] is not wanted:
            actual = f"to {taken[0][0].name!r}" if taken else "nowhere"
            raise AssertionError(f"From {self}, {output!r} goes {actual}, not to {wanted.name!r}.")
        return wanted.input.check(taken[0][1])

    def assert_gives(self, input: Any, output: Any, **given: Unpack[Given]) -> None:
        """Run alone on `input`, this node or subgraph gives `output`. `storage=` and `history=` fill its context."""
        if (actual := self.run(input, **given)) != output:
            raise AssertionError(f"For {input!r}, {self} gives {actual!r}, not {output!r}.")

    def run(self, input: Any, **given: Unpack[Given]) -> Any:
        """Runs this node or subgraph alone, and gives its output. Raises `RunFailed` as a run does."""
        value = self._node.input.check(input)
        return value if type(self._node) is Node else self._run(self._node, value, given)

    def _child(self, name: str) -> Probe:
        child, node = copy.copy(self), self._node
        if isinstance(node, SubgraphNode):
            inside = {item.name: item for item in node.graph.nodes}
            child._around = (*self._around, (node.name, node.graph))
        else:
            inside = {graph.name: SubgraphNode(graph) for graph in inner_graphs(node, "").values()}
        if name not in inside:
            raise AssertionError(f"{self} has no node {name!r}. {choices(name, inside)}")
        child._node, child.path = inside[name], join(self.path, name)
        return child

    def _sibling(self, target: Probe | str) -> AnyNode:
        nodes = {node.name: node for node in self._node.owner.nodes} if self._node.owner else {}
        if isinstance(target, str):
            if target not in nodes:
                raise AssertionError(f"There is no node {target!r} beside {self}. {choices(target, nodes)}")
            return nodes[target]
        if target.path.rpartition("/")[0] != self.path.rpartition("/")[0] or target._node not in nodes.values():
            raise AssertionError(f"{self} and {target} are not in the same graph, so no edge can join them.")
        return target._node

    def _run(self, node: AnyNode, value: Any, given: Given) -> Any:
        outputs: list[Any] = []

        def before(ctx: Context, nothing: None) -> Any:
            ctx.llm.append(*given.get("history", ()))
            for key, stored in given.get("storage", {}).items():
                ctx.storage.set(key, stored)
            return value

        options = self._agent._options | {"hooks": (), "interrupt_before": (), "interrupt_after": ()}
        agent = Agent(self._agent.name, strategy=self._alone(node, before, outputs.append), **options)
        with local_client(agent, model=self._model) as client:
            run = client.submit(agent.name, None)
            for event in run.events(timeout=PATIENCE):
                if event.type == "asked":
                    raise AssertionError(f"{self} waits for a person ({event.name}). Test it through a client.")
            run.result()
        return outputs[0]

    def _alone(self, node: AnyNode, before: Callable[..., Any], after: Callable[[Any], None]) -> Graph[Any, Any]:
        """The node between two others, inside bare copies of its graphs, so that it keeps its path and its tools."""
        parts: list[AnyNode] = [
            FunctionNode(before, name="before-probe", input=None, output=node.input.annotation),
            node,
            FunctionNode(lambda output: after(output), name="after-probe", input=node.output.annotation, output=None),
        ]
        for name, real in reversed(self._around or [("probe", Graph("probe"))]):
            graph = Graph(
                name, input=None, output=None, tools=real.tools, extra_tools=real.extra_tools, model=real.model
            )
            last = graph.start
            for part in parts:
                last = last.to(graph.add(part))
            last.to(graph.finish)
            parts = [SubgraphNode(graph)]
        return graph
