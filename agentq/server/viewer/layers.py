"""Places a directed graph from top to bottom, in layers. Graphviz would do it, but is not a Python package."""

import math
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

Point = tuple[float, float]

_GAP_ACROSS = 16
_GAP_DOWN = 18
_SWEEPS = 12


@dataclass(eq=False)
class Box:
    width: float
    height: float
    margin: float = 0
    """How much of its width, on each side, no link may touch."""
    x: float = 0
    y: float = 0
    """Its centre."""
    layer: int = 0
    above: list["Box"] = field(default_factory=list, repr=False)
    below: list["Box"] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Link:
    source: Box
    target: Box
    label: Box
    points: list[Point] = field(default_factory=list)
    """From the source's border to the target's."""


def arrange(boxes: list[Box], links: list[Link], first: Box, last: Box) -> Point:
    """Sets every position, and gives the size of the whole. No link may end where it begins."""
    upward = _closing_loops([first, *boxes], links)
    ends = {link: (link.target, link.source) if link in upward else (link.source, link.target) for link in links}
    _rank(boxes, list(ends.values()), last)
    chains = {link: _chain(*ends[link], link.label) for link in links}
    everything = list(dict.fromkeys([*boxes, *(box for chain in chains.values() for box in chain)]))
    layers = [[box for box in everything if box.layer == number] for number in range(last.layer + 1)]
    _place_across([layer for layer in layers if layer])
    for chain in chains.values():
        _straighten(chain[1:-1], layers)
    left = min(box.x - box.width / 2 for box in everything)
    bands, top = [], 0.0
    for layer in layers:
        height = max((box.height for box in layer), default=0)
        bands.append((top, top + height))
        for box in layer:
            box.x, box.y = box.x - left, top + height / 2
        top += height + _GAP_DOWN
    for link, chain in chains.items():
        link.points = _route(chain, bands)[:: -1 if link in upward else 1]
    return max(box.x + box.width / 2 for box in everything), top - _GAP_DOWN


def _closing_loops(roots: list[Box], links: list[Link]) -> set[Link]:
    """The links that lead back to a box on the way to them. They are laid out as if reversed."""
    leaving = {box: iter([link for link in links if link.source is box]) for box in roots}
    closing = set()
    for root in roots:
        way = [root]
        while way:
            if (link := next(leaving[way[-1]], None)) is None:
                way.pop()
            elif link.target in way:
                closing.add(link)
            else:
                way.append(link.target)
    return closing


def _rank(boxes: list[Box], pairs: list[tuple[Box, Box]], last: Box) -> None:
    """Boxes take the even layers, which leaves the odd ones to labels."""
    over = {box: [upper for upper, lower in pairs if lower is box] for box in boxes}
    over[last] = [box for box in boxes if box is not last]
    for box in TopologicalSorter(over).static_order():
        box.layer = max((upper.layer + 2 for upper in over[box]), default=0)


def _chain(upper: Box, lower: Box, label: Box) -> list[Box]:
    """A link takes up room in each layer that it crosses, and so goes around the boxes there."""
    chain = [upper, label, *(Box(4, 0) for _ in range(upper.layer + 2, lower.layer)), lower]
    for one, other in pairwise(chain):
        other.layer = one.layer + 1
        one.below.append(other)
        other.above.append(one)
    return chain


def _place_across(layers: list[list[Box]]) -> None:
    """Draws each box towards its neighbours: first in order, which untangles the links, and then in position."""
    for layer in layers:
        _spread(layer, dict.fromkeys(layer, 0.0))
    for sweep in range(3 * _SWEEPS):
        down, ordering = sweep % 2 == 0, sweep <= _SWEEPS
        for layer in layers if down else reversed(layers):
            wanted = {}
            for box in layer:
                near = (box.above if down else box.below) if ordering else box.above + box.below
                wanted[box] = fmean(other.x for other in near) if near else box.x
            if ordering:
                layer.sort(key=wanted.__getitem__)
            _spread(layer, wanted)


def _spread(layer: list[Box], wanted: dict[Box, float]) -> None:
    """As near to the wanted positions as their order and widths allow. Boxes that would overlap move as one."""
    offsets = [0.0]
    for one, other in pairwise(layer):
        offsets.append(offsets[-1] + (one.width + other.width) / 2 + _GAP_ACROSS)
    groups: list[list[float]] = []
    for box, offset in zip(layer, offsets, strict=True):
        groups.append([wanted[box] - offset])
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    shifts = [shift for group in groups for shift in [fmean(group)] * len(group)]
    for box, offset, shift in zip(layer, offsets, shifts, strict=True):
        box.x = offset + shift


def _straighten(bends: list[Box], layers: list[list[Box]]) -> None:
    """Puts a long link's bends in one line, if their neighbours leave room for that."""
    least, most = -math.inf, math.inf
    for bend in bends:
        for other in layers[bend.layer]:
            room = (bend.width + other.width + _GAP_ACROSS) / 2
            least = max(least, other.x + room) if other.x < bend.x else least
            most = min(most, other.x - room) if other.x > bend.x else most
    if least <= most:
        line = min(max(fmean(bend.x for bend in bends), least), most)
        for bend in bends:
            bend.x = line


def _route(chain: list[Box], bands: list[tuple[float, float]]) -> list[Point]:
    """Straight down through each layer. It moves sideways only between layers, where nothing stands."""
    upper, *between, lower = chain
    out, into = _port(upper, upper.below, between[0]), _port(lower, lower.above, between[-1])
    return [
        (out, upper.y + upper.height / 2),
        (out, bands[upper.layer][1]),
        *((box.x, y) for box in between for y in bands[box.layer]),
        (into, bands[lower.layer][0]),
        (into, lower.y - lower.height / 2),
    ]


def _port(box: Box, neighbours: list[Box], towards: Box) -> float:
    """As near to straight above or below `towards` as the box's other links allow."""
    place = sorted(neighbours, key=lambda other: other.x).index(towards)
    reach = box.width / 2 - box.margin
    apart = min(_GAP_ACROSS, 2 * reach / len(neighbours))
    return min(max(towards.x, box.x - reach + place * apart), box.x + reach - (len(neighbours) - 1 - place) * apart)
