"""Gives a column's cells the type of its field. A cell that could mean two values is refused."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

from agentq.cli import terminal
from agentq.cli.exits import Stop
from agentq.cli.inputs import json_text
from agentq.cli.inputs.shapes import Shape

Cells = Mapping[str, str]
"""The cells that are not empty, each under its place."""

# A spreadsheet writes TRUE and FALSE in its user's language.
_TRUE = ("true", "yes", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")
_FALSE = ("false", "no", "n", "0", "falsch", "faux", "falso", "onwaar")
_TRUTHS = dict.fromkeys(_TRUE, True) | dict.fromkeys(_FALSE, False)
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"(\d*|[1-9]\d{{0,2}}([{other}'\u2019\s]\d{{3}})+)"  # The whole part, which may be in thousands.
        rf"([{mark}]\d*)?([eE][-+]?\d{{1,3}})?"
    )
    for mark, other in (".,", ",.")
}
_TIMES = ("", "%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y")
_ORDERS = (("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y"))


def typed(cells: Cells, shape: Shape, decimal: str | None, is_comma_separated: bool) -> dict[str, Any]:
    """Each cell's value, under its place. `decimal` is the decimal mark, if the user has named it."""
    if shape.formats and shape.formats <= {"date", "date-time"}:
        orders = [partial(_moment, order=order, is_day=shape.formats == {"date"}) for order in _ORDERS]
        return _agreed(cells, orders, "Format the column as YYYY-MM-DD.")
    if shape.formats == {"time"}:
        return _agreed(cells, [_time_of_day], "")
    # Commas separate cells only where they are not the decimal mark, so there 1.250 is what it is in JSON.
    trusts_point = is_comma_separated and "number" in shape.types
    readers = [partial(_value, shape=shape, mark=mark) for mark in decimal or ".,"]
    if trusts_point and not any("," in cell for cell in cells.values()):
        readers = readers[:1]
    return _agreed(cells, readers, "Name the decimal mark, with --decimal point or --decimal comma.")


def _agreed(cells: Cells, readers: Sequence[Callable[[str], Any]], advice: str) -> dict[str, Any]:
    """Each reader is one country's convention. A column follows one throughout, so a cell can settle it for all."""
    readings, failures = [], []
    for reader in readers:
        values: dict[str, Any] = {}
        try:
            for place, cell in cells.items():
                values[place] = reader(cell)
            readings.append(values)
        except ValueError as error:
            failures.append((len(values), f"{place}: {_shown(cell)} {error}"))
    if not readings:
        raise Stop(max(failures, key=lambda failure: failure[0])[1])
    for place, value in readings[0].items():
        if (other := readings[-1][place]) != value:
            raise Stop(f"{place}: {_shown(cells[place])} could be {value} or {other}. {advice}")
    return readings[0]


def _value(cell: str, shape: Shape, mark: str) -> Any:
    text, types = cell.strip(), shape.types
    if types & {"array", "object"} and text.startswith(("[", "{")):
        try:
            return json_text.parse(text, "")
        except Stop as error:
            if "string" not in types:
                raise ValueError(f"must be JSON{error}") from None
    if named := shape.choice(cell):
        return named[0]
    if {"number", "string"} <= types and any(pattern.fullmatch(text) for pattern in _NUMBERS.values()):
        return _digits(text, mark)  # A Decimal, which a float would round.
    if "string" in types or not types:
        return cell
    if "boolean" in types and text.casefold() in _TRUTHS and not (text.isdigit() and types & {"integer", "number"}):
        return _TRUTHS[text.casefold()]
    if types & {"integer", "number"}:
        return _number(_digits(text, mark), is_whole="number" not in types)
    if "boolean" in types:
        raise ValueError("is not TRUE or FALSE.")
    raise ValueError("must be JSON, as in " + ('["a", "b"].' if "array" in types else '{"name": "value"}.'))


def _digits(text: str, mark: str) -> str:
    """The number with a decimal point, and with nothing between its thousands."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if not _NUMBERS[mark].fullmatch(text):
        example = f"1234{mark}5"
        raise ValueError(f"is not a number such as {example}. Use no unit or % sign, and leave a missing value empty.")
    return re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")


def _number(digits: str, is_whole: bool) -> int | float:
    number = Decimal(digits)
    if not is_whole:
        return int(number) if digits.lstrip("+-").isdigit() else float(number)
    if "e" in digits.lower():
        raise ValueError("may have lost digits in the spreadsheet. Format the column as a number, and export it again.")
    if number != int(number):
        raise ValueError("is not a whole number.")
    return int(number)


def _moment(cell: str, order: tuple[str, ...], is_day: bool) -> str:
    day, _, clock = " ".join(cell.split()).partition(" ")
    try:
        moment = datetime.fromisoformat(cell.strip())
    except ValueError:
        moment = datetime.combine(_parsed(day, order + _DATES), _parsed(clock, _TIMES).time())
    if is_day and moment.time() != datetime.min.time():
        raise ValueError("has a time of day, and the field takes a date alone.")
    return (moment.date() if is_day else moment).isoformat()


def _time_of_day(cell: str) -> str:
    text = " ".join(cell.split())
    with suppress(ValueError):
        return _parsed(text, _TIMES).time().isoformat()
    with suppress(ValueError):
        if ":" in text:  # Python would also read 12.5 as half a second past noon.
            return time.fromisoformat(text).isoformat()
    raise ValueError("is not a time such as 09:30. Format the column as HH:MM.")


def _parsed(text: str, patterns: tuple[str, ...]) -> datetime:
    for pattern in patterns:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    raise ValueError("is not a date such as 2030-01-31 or 2030-01-31 09:00. Format the column as YYYY-MM-DD.")


def _shown(cell: str) -> str:
    return repr(terminal.one_line(cell, 60))
