"""Lays spans out by worker on one axis. Long idle stretches are folded, or a day's wait would flatten all the work."""

from bisect import bisect_right
from dataclasses import dataclass

from agentq.server.viewer.spans import Span

MOST_ROWS = 300
_TICKS = 5
_THINNEST = 0.6


@dataclass(frozen=True)
class Bar:
    span: Span
    left: float
    width: float
    """Both in percent."""


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, list[Bar]]
    """By worker. The waits come last, under an empty name."""
    ticks: list[tuple[float, float]]
    """A position, and the seconds since the run began."""
    folds: list[tuple[float, float]]
    rounds: list[tuple[float, float]]
    """Both are positions and widths."""
    left_out: int


def timeline(spans: list[Span]) -> Timeline | None:
    if not spans:
        return None
    began = min(span.start for span in spans)
    shown = sorted(spans[-MOST_ROWS:], key=lambda span: span.start)
    times, positions, folds = _axis(shown)

    def place(start: float, end: float) -> tuple[float, float]:
        left = min(_between(start, times, positions), 100 - _THINNEST)
        return round(left, 2), round(max(_between(end, times, positions) - left, _THINNEST), 2)

    lanes: dict[str, list[Bar]] = {}
    rounds: dict[str, tuple[float, float]] = {}
    for span in sorted(shown, key=lambda span: (not span.worker, span.worker)):
        lanes.setdefault(span.worker, []).append(Bar(span, *place(span.start, span.end)))
        if len(span.round) > 1:
            start, end = rounds.get(span.round[0], (span.start, span.end))
            rounds[span.round[0]] = (min(start, span.start), max(end, span.end))
    marks = [100 * number / (_TICKS - 1) for number in range(_TICKS)]
    return Timeline(
        lanes,
        [(mark, _between(mark, positions, times) - began) for mark in marks],
        [place(*fold) for fold in folds],
        [place(*stretch) for stretch in rounds.values()],
        len(spans) - len(shown),
    )


def _axis(spans: list[Span]) -> tuple[list[float], list[float], list[tuple[float, float]]]:
    """The moments at which the scale changes, their positions, and the stretches that are folded."""
    first = spans[0].start
    last = max(first + 0.001, *(span.end for span in spans))
    idle, busy_until = [], first
    for start, end in [*((span.start, span.end) for span in spans if span.worker), (last, last)]:
        if start > busy_until:
            idle.append((busy_until, start))
        busy_until = max(busy_until, end)
    longest = max((last - first - sum(end - start for start, end in idle)) / 4, 0.05)
    folds = [(start, end) for start, end in idle if end - start > max(2 * longest, 1)]
    times, lengths = [first], [0.0]
    for start, end in folds:
        lengths += [lengths[-1] + start - times[-1], lengths[-1] + start - times[-1] + longest]
        times += [start, end]
    lengths.append(lengths[-1] + last - times[-1])
    return [*times, last], [100 * length / lengths[-1] for length in lengths], folds


def _between(value: float, scale: list[float], other: list[float]) -> float:
    """What on the other scale stands across from `value`."""
    at = min(max(bisect_right(scale, value), 1), len(scale) - 1)
    length = scale[at] - scale[at - 1]
    return other[at - 1] + (other[at] - other[at - 1]) * ((value - scale[at - 1]) / length if length else 1)
