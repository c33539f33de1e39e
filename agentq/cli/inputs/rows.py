"""Splits a spreadsheet's export into its header and its rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from agentq.cli.exits import Stop

# No text has this in it, so each row stays one cell. A lone column's commas are unquoted where semicolons separate.
ONE_COLUMN = "\0"
_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
# How a cell is written so that Excel keeps its leading zeros.
_AS_TEXT = re.compile(r'="([^"]*)"')
_MOST_ROWS_ABOVE = 20


@dataclass(frozen=True)
class Row:
    place: str
    cells: list[str]

    @property
    def headings(self) -> list[str]:
        """Its cells without padding, and without the empty ones at the end."""
        headings = [cell.strip() for cell in self.cells]
        while headings and not headings[-1]:
            headings.pop()
        return headings

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Layout:
    separator: str
    rows_above: int
    header: Row
    known: int
    """How many of the headings are among those looked for."""


def layout(text: str, name: str, is_known: Callable[[str], bool]) -> Layout:
    """The separator and the header that give the most known headings. Failing any, the widest first row."""
    declared = _DECLARED.match(text)
    found = [Layout(ONE_COLUMN, 0, Row(name, [text.strip().partition("\n")[0]]), 0)]
    for separator in declared[1] if declared else _SEPARATORS:
        widest = 0
        with suppress(Stop):  # Under the wrong separator, quotes are out of place.
            for above, row in enumerate(islice(split(text, name, separator, is_padded=True), _MOST_ROWS_ABOVE + 1)):
                # Only a narrower row can be a title. One as wide could be an item, and must not be dropped.
                if (width := sum(map(bool, row.headings))) > widest:
                    known = sum(is_known(heading) for heading in row.headings if heading)
                    found += [Layout(separator, above, row, known)] if known or not above else []
                    widest = width
    best = max(reversed(found), key=_merit)
    is_undivided = len(best.header.cells) == 1
    return Layout(ONE_COLUMN, 0, best.header, best.known) if is_undivided else best


def _merit(layout: Layout) -> tuple[int, int, int]:
    return layout.known, -layout.rows_above, len(layout.header.cells)


def below_header(text: str, name: str, layout: Layout) -> list[Row]:
    """Where the header is padded with spaces, the cells are taken to be too."""
    unpadded = split(text, name, layout.separator, is_padded=False)
    header = next(islice(unpadded, layout.rows_above, None), layout.header)
    is_padded = any(cell != cell.strip() for cell in header.cells)
    return list(split(text, name, layout.separator, is_padded))[layout.rows_above + 1 :]


def split(text: str, name: str, separator: str, is_padded: bool) -> Iterator[Row]:
    """The rows that are not empty."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    declared = _DECLARED.match(text)
    # Joined files keep their byte order marks.
    stream = io.StringIO(text[declared.end() if declared else 0 :].replace("\n\ufeff", "\n"))
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=is_padded, strict=True)
    number, lines_above = 1, int(bool(declared))

    def place() -> str:
        line = lines_above + 1
        return f"{name}, row {number}" + (f" (line {line})" if line != number else "")

    try:
        for cells in reader:
            if "".join(cells).strip():
                unwrapped = (found[1] if (found := _AS_TEXT.fullmatch(cell)) else cell for cell in cells)
                yield Row(place(), [cell.strip() if is_padded else cell for cell in unwrapped])
            number, lines_above = number + 1, reader.line_num + bool(declared)
    except csv.Error:
        raise Stop(
            f"{place()}: a cell's opening quote is not closed where the cell ends. "
            'Inside a quoted cell, a quote is written twice, as in "a 5"" nail".'
        ) from None
