"""A graph's shape as plain data, as the catalogue stores it."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel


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
