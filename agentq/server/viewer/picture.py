"""An agent's graph as shapes to draw, and the path that one run took through it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from agentq.events import Event
from agentq.server.viewer.layers import Box, Link, Point, arrange
from agentq.store.outline import Outline, OutlineNode
from agentq.store.schema import Status

# The pages set these names in a fixed-width font, so their widths are known here.
_NAME_LETTER = 7.6
_LABEL_LETTER = 6.4
_LABEL_LENGTH = 28
_HEADER = 34
_PADDING = 14
_LOOP = 30
_CORNER = 18


@dataclass
class Shape:
    path: str
    name: str
    kind: str
    width: float
    height: float
    left: float = 0
    top: float = 0
    inner: list[tuple[Point, Picture]] = field(default_factory=list)


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    label: str
    curve: str
    label_at: Box


@dataclass(frozen=True)
class Picture:
    width: float
    height: float
    shapes: list[Shape]
    arrows: list[Arrow]


@dataclass(frozen=True)
class Trail:
    edges: Counter[tuple[str, str]]
    visits: Counter[str]
    states: dict[str, str]
    """By path: done, running, waiting, failed or cancelled. A node that was never reached has none."""


def draw(outline: Outline) -> Picture:
    shapes = {node.path: _shape(node) for node in outline.nodes}
    labels: dict[tuple[str, str], list[str]] = {}
    for node in outline.nodes:
        for edge in node.edges:
            labels.setdefault((node.path, edge.target), []).append(edge.label)
    texts = {pair: _label(found) for pair, found in labels.items()}
    marks = {pair: Box(len(text) * _LABEL_LETTER + 10, 16 if text else 0) for pair, text in texts.items()}
    loops = {source: mark for (source, target), mark in marks.items() if source == target}
    boxes = {}
    for path, shape in shapes.items():
        beside = _LOOP + loops[path].width if path in loops else 0
        boxes[path] = Box(shape.width + 2 * beside, shape.height, margin=beside + _CORNER)
    links = {pair: Link(boxes[pair[0]], boxes[pair[1]], mark) for pair, mark in marks.items() if pair[0] != pair[1]}
    ends = {node.kind: boxes[node.path] for node in outline.nodes}
    width, height = arrange(list(boxes.values()), list(links.values()), ends["start"], ends["finish"])
    for path, shape in shapes.items():
        shape.left, shape.top = boxes[path].x - shape.width / 2, boxes[path].y - shape.height / 2
    curves = {pair: _curve(link.points) for pair, link in links.items()}
    for path, mark in loops.items():
        right, middle = shapes[path].left + shapes[path].width, boxes[path].y
        mark.x, mark.y = right + _LOOP + mark.width / 2, middle
        curves[path, path] = f"M{right:.1f} {middle - 8:.1f}c{_LOOP + 4} -14 {_LOOP + 4} 30 0 16"
    arrows = [Arrow(*pair, texts[pair], curve, marks[pair]) for pair, curve in curves.items()]
    return Picture(width, height, list(shapes.values()), arrows)


def trail(events: Sequence[Event], status: Status, failed_at: str | None) -> Trail:
    edges = Counter((event.node, event.target) for event in events if event.type == "edge_taken")
    visits: Counter[str] = Counter()
    for (_, target), count in edges.items():
        visits[target] += count
    # A fork begins at a node that no edge led to.
    visits |= Counter({event.step: event.node for event in events if event.type == "node_started"}.values())
    ends = ("node_finished", "node_restarted", "subgraph_finished")
    finished = Counter(event.node for event in events if event.type in ends)
    unfinished = "done" if status is Status.SUCCEEDED else "cancelled" if status.ended else status.value
    states = {source: "done" for source, _ in edges}
    for path, count in visits.items():
        is_end = path.rpartition("/")[2] in ("start", "finish")
        states[path] = "done" if is_end or finished[path] >= count else unfinished
    while status is Status.FAILED and failed_at:
        states[failed_at] = "failed"
        failed_at = failed_at.rpartition("/")[0]
    return Trail(edges, visits, states)


def tool_nodes(outline: Outline) -> set[str]:
    inside = {path for node in outline.nodes for inner in node.inner for path in tool_nodes(inner)}
    return inside | {node.path for node in outline.nodes if node.kind == "tools"}


def _shape(node: OutlineNode) -> Shape:
    name = node.path.rpartition("/")[2]
    if node.kind in ("start", "finish"):
        return Shape(node.path, name, node.kind, 62, 22)
    shape = Shape(node.path, name, node.kind, max(len(name) * _NAME_LETTER + 36, 88), _HEADER)
    if pictures := [draw(inner) for inner in node.inner]:
        across = sum(picture.width + _PADDING for picture in pictures) - _PADDING
        shape.width = max(shape.width, across + 2 * _PADDING)
        shape.height += max(picture.height for picture in pictures) + _PADDING
        left = (shape.width - across) / 2
        for picture in pictures:
            shape.inner.append(((left, _HEADER), picture))
            left += picture.width + _PADDING
    return shape


def _label(labels: list[str]) -> str:
    text = " | ".join(dict.fromkeys(label for label in labels if label))
    return text if len(text) <= _LABEL_LENGTH else f"{text[: _LABEL_LENGTH - 1]}…"


def _curve(points: list[Point]) -> str:
    """Through the middle of each stretch, with the corners rounded off."""
    points = list(dict.fromkeys(points))
    first, last = points[0], points[-1]
    commands = [f"M{first[0]:.1f} {first[1]:.1f}"]
    for (x1, y1), (x2, y2) in pairwise(points):
        commands.append(f"Q{x1:.1f} {y1:.1f} {(x1 + x2) / 2:.1f} {(y1 + y2) / 2:.1f}")
    return f"{''.join(commands)}L{last[0]:.1f} {last[1]:.1f}"
