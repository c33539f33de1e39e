"""Describes a graph as plain data, for the catalogue and for drawing."""

from typing import Any

from agentq.graph.graph import join
from agentq.graph.kinds import AnyGraph, ExecuteNode, FunctionNode, SubgraphNode, inner_graphs
from agentq.store.outline import Outline, OutlineEdge, OutlineNode

_KINDS: dict[type, Any] = {FunctionNode: "function", ExecuteNode: "tools", SubgraphNode: "subgraph"}


def outline(graph: AnyGraph, path: str = "") -> Outline:
    nodes = [
        OutlineNode(
            path=join(path, node.name),
            kind=_KINDS.get(type(node), node.name),
            edges=[OutlineEdge(target=join(path, edge.target.name), label=edge.label) for edge in node.edges],
            inner=[outline(inner, at) for at, inner in inner_graphs(node, join(path, node.name)).items()],
        )
        for node in graph.nodes
    ]
    return Outline(path=path, name=graph.name, nodes=nodes)
