"""A graph's shape as plain data, for the catalogue and for drawing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    from agentq.graph.graph import Graph


class OutlineEdge(BaseModel):
    target: str
    label: str


class OutlineNode(BaseModel):
    path: str
    kind: Literal["start", "finish", "function", "tools", "subgraph"]
    edges: list[OutlineEdge]
    inner: list[Outline]
    """A subgraph's graph, or a node's branches."""


class Outline(BaseModel):
    path: str
    name: str
    nodes: list[OutlineNode]

    @classmethod
    def of(cls, graph: Graph[Any, Any], path: str = "") -> Outline:
        # Imported here because a client reads outlines but holds no graphs.
        from agentq.graph.graph import join
        from agentq.graph.node import ExecuteNode, FunctionNode, SubgraphNode, inner_graphs

        kinds: dict[type, Any] = {FunctionNode: "function", ExecuteNode: "tools", SubgraphNode: "subgraph"}
        nodes = [
            OutlineNode(
                path=join(path, node.name),
                kind=kinds.get(type(node), node.name),
                edges=[OutlineEdge(target=join(path, edge.target.name), label=edge.label) for edge in node.edges],
                inner=[cls.of(inner, at) for at, inner in inner_graphs(node, join(path, node.name)).items()],
            )
            for node in graph.nodes
        ]
        return cls(path=path, name=graph.name, nodes=nodes)
