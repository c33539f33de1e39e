"""Lays out a chart of usage: a bar for each day, stacked by tenant, agent or model."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

WIDTH, HEIGHT = 1200, 300
LEFT, TOP, BOTTOM = 70, 12, 272
_COLOURS = 6
_MOST_BARS, _MOST_DATES = 100, 8


@dataclass(frozen=True)
class Series:
    name: str
    colour: int
    """0 is for all the others together."""


@dataclass(frozen=True)
class Block:
    series: Series
    period: str
    amount: float
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    series: list[Series]
    blocks: list[Block]
    levels: list[tuple[float, float]]
    """Each line's amount and height."""
    dates: list[tuple[str, float]]
    days_in_a_bar: int


def draw(points: Iterable[tuple[date, str, float]], first: date, last: date) -> Chart | None:
    """`points` are a day, a name and an amount. None if all the amounts are nothing."""
    listed = [point for point in points if point[2]]
    if not listed:
        return None
    first, last = min(first, *(day for day, _, _ in listed)), max(last, *(day for day, _, _ in listed))
    span = math.ceil(((last - first).days + 1) / _MOST_BARS)
    totals, amounts = defaultdict[str, float](int), defaultdict[tuple[int, int], float](int)
    for _, name, amount in listed:
        totals[name] += amount
    series = [
        Series(name, colour) for colour, name in enumerate(sorted(totals, key=lambda name: -totals[name])[:_COLOURS], 1)
    ]
    colours = {each.name: each.colour for each in series}
    if len(totals) > _COLOURS:
        series.append(Series(f"{len(totals) - _COLOURS:,} more", 0))
    for day, name, amount in listed:
        amounts[(day - first).days // span, colours.get(name, 0)] += amount

    bars = range((last - first).days // span + 1)
    highest = max(sum(amounts[bar, each.colour] for each in series) for bar in bars)
    step = _round_step(highest / 4, whole=all(isinstance(amount, int) for _, _, amount in listed))
    steps = math.ceil(highest / step)
    scale, room = (BOTTOM - TOP) / (steps * step), (WIDTH - LEFT) / len(bars)
    width, blocks = min(room * 0.75, 90), []
    for bar in bars:
        start, y = first + timedelta(bar * span), float(BOTTOM)
        period = f"{start}" if span == 1 else f"{span} days from {start}"
        for each in series:
            if amount := amounts[bar, each.colour]:
                y -= amount * scale
                blocks.append(
                    Block(each, period, amount, LEFT + (bar + 0.5) * room - width / 2, y, width, amount * scale)
                )
    levels = [(number * step, BOTTOM - number * step * scale) for number in range(steps + 1)]
    labelled = bars[:: math.ceil(len(bars) / _MOST_DATES)]
    dates = [(f"{first + timedelta(bar * span)}", LEFT + (bar + 0.5) * room) for bar in labelled]
    return Chart(series, blocks, levels, dates, span)


def _round_step(least: float, whole: bool) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(max(least, 1) if whole else least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
