"""Reads a CSV as a batch: a row is an item, and a column is a field of the agent's input."""

import math
from collections import defaultdict
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from agentq.cli import terminal
from agentq.cli.exits import Stop
from agentq.cli.inputs import cells, rows
from agentq.cli.inputs.items import Hints, Item, Schema
from agentq.cli.inputs.rows import Layout, Row
from agentq.cli.inputs.shapes import Shape, loosely
from agentq.cli.options import DecimalMark
from agentq.errors import choices

Path = tuple[str, ...]
"""A field, after those that it is inside of. Empty for the input as a whole."""

# Under any other heading, the first row of a lone column might be the first prompt.
_WHOLE_INPUT = {
    f"{name}{plural}" for name in ("prompt", "input", "text", "question", "message") for plural in ("", "s")
}
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MARKS = {DecimalMark.POINT: ".", DecimalMark.COMMA: ",", None: None}


def has_header(text: str, schema: Schema, hints: Hints) -> bool:
    """Whether the text begins with a header that names something that the agent takes."""
    if text.lstrip().startswith(("{", "[")):
        return False
    return rows.layout(text, "", _is_known(Shape.of(schema), hints)).known > 0


def read(text: str, name: str, schema: Schema, hints: Hints) -> list[Item]:
    shape = Shape.of(schema)
    layout = rows.layout(text, name, _is_known(shape, hints))
    header = layout.header
    key = None if hints.key is None else _named(header, hints.key, "--key")
    columns = _field_columns(header, shape, key) if _has_fields(shape, hints) else _input_column(header, hints, key)
    body = _body(text, name, layout)
    if not hints.column:
        _note_left_out(name, header, body, {*columns.values(), key})

    shapes = _shapes_of(body, shape, columns)
    inputs: list[dict[Path, Any]] = [{} for _ in body]
    mark, is_comma_separated = _MARKS[hints.decimal], layout.separator in (",", rows.ONE_COLUMN)
    for path, column in columns.items():
        places = [f"{row.place}, column {header.headings[column]!r}" for row in body]
        filled = defaultdict[Shape, dict[str, str]](dict)
        for place, row, own in zip(places, body, shapes, strict=True):
            if row.cell(column).strip():
                filled[own][place] = row.cell(column)
        values: dict[str, Any] = {}
        for own, texts in filled.items():
            values |= cells.typed(texts, own.at(path), mark, is_comma_separated)
        for place, input in zip(places, inputs, strict=True):
            if place in values:
                input[path] = values[place]
            elif not path:
                raise Stop(f"{place} is empty. Fill it in, or delete the row.")
    if _ends_in_totals(body, inputs):
        raise Stop(f"{body[-1].place} is a row of totals, and not an item. Delete it.")
    return [
        Item(_assembled(input, own, list(columns)), row.place, None if key is None else row.cell(key).strip())
        for row, input, own in zip(body, inputs, shapes, strict=True)
    ]


def _shapes_of(body: list[Row], shape: Shape, columns: dict[Path, int]) -> list[Shape]:
    """For each row, the one member of a union that its tag or its filled cells show, or else the whole input."""
    members = shape.members()
    if len(members) < 2:
        return [shape] * len(body)
    fields = {member: {path: member.at(path) for path in columns} for member in members}

    def own(row: Row) -> Shape:
        filled = {path: row.cell(column) for path, column in columns.items() if row.cell(column).strip()}
        names = {path[0] for path in filled if path}
        tagged = [member for member in members if all(fields[member][at].allows(cell) for at, cell in filled.items())]
        complete = [member for member in tagged if set(member.required) <= names <= set(member.fields)]
        return next((found[0] for found in (tagged, complete) if len(found) == 1), shape)

    return list(map(own, body))


def _has_fields(shape: Shape, hints: Hints) -> bool:
    return not hints.column and (not shape.types or ("object" in shape.types and "string" not in shape.types))


def _is_known(shape: Shape, hints: Hints) -> Callable[[str], bool]:
    named = {loosely(name) for name in (hints.key, hints.column) if name}
    if not _has_fields(shape, hints):
        return lambda heading: loosely(heading) in (named if hints.column else named | _WHOLE_INPUT)
    return lambda heading: loosely(heading) in named or (shape.path(heading) or [None])[0] in shape.fields


def _named(header: Row, name: str, option: str) -> int:
    headings = list(enumerate(header.headings))
    found = [column for column, heading in headings if heading == name]
    found = found or [column for column, heading in headings if heading and loosely(heading) == loosely(name)]
    if not found:
        raise Stop(f"{header.place}: {option} needs a column {name!r}. {choices(name, _listed(header))}")
    if len(found) > 1:
        raise _repeated(header, found[0], found[1])
    return found[0]


def _input_column(header: Row, hints: Hints, key: int | None) -> dict[Path, int]:
    if hints.column:
        return {(): _named(header, hints.column, "--column")}
    others = [column for column, heading in enumerate(header.headings) if heading and column != key]
    if len(others) == 1 and (key is not None or loosely(header.headings[others[0]]) in _WHOLE_INPUT):
        return {(): others[0]}
    raise Stop(
        f"{header.place}: this agent takes one cell of each row, and the first row has {_listed(header)}. "
        "If that is a header, choose the column with --column NAME. If not, begin the file with one, such as `prompt`. "
        "To send the whole table as one input, add --single."
    )


def _field_columns(header: Row, shape: Shape, key: int | None) -> dict[Path, int]:
    columns: dict[Path, int] = {}
    for column, heading in enumerate(header.headings):
        if path := shape.path(heading):
            for other in columns:
                if path[: len(other)] == other[: len(path)]:
                    raise _repeated(header, columns[other], column)
            columns[path] = column
    absent = [name for name in shape.fields if name not in {path[0] for path in columns}]
    for column, heading in enumerate(header.headings):
        # A misspelt heading would quietly give every row the field's default.
        if column not in (*columns.values(), key) and (meant := get_close_matches(heading.lower(), absent, 1, 0.8)):
            raise Stop(f"{header.place}: the input has no field {heading!r}. Rename it to {meant[0]!r}, or delete it.")
    missing = [name for name in absent if name in shape.required]
    if missing or not columns:
        raise Stop(
            f"{header.place}: the header must name the input's fields. "
            f"It has {_listed(header)}, and lacks {missing or absent}."
        )
    return columns


def _body(text: str, name: str, layout: Layout) -> list[Row]:
    headings, below = layout.header.headings, rows.below_header(text, name, layout)
    body = [row for row in below if row.headings != headings]
    if not body:
        raise Stop(f"{name} has a header and no rows.")
    for row in body:
        if len(row.headings) > len(headings):
            raise Stop(
                f"{row.place} has {len(row.headings)} cells, and the header names {len(headings)}. "
                f"Give every column a heading, and put quotes around a cell that has {layout.separator!r} in it."
            )
    if layout.rows_above:
        terminal.note(f"{layout.header.place} is the header. Left out what is above it.")
    if repeats := len(below) - len(body):
        terminal.note(f"{name}: left out {terminal.counted(repeats, 'repeat')} of the header.")
    return body


def _ends_in_totals(body: list[Row], inputs: list[dict[Path, Any]]) -> bool:
    """Its label alone could be an item's name, so a column must add up too."""
    *items, last = inputs
    if not items or not any(loosely(cell) in _TOTALS for cell in body[-1].cells):
        return False
    columns = ([item[path] for item in (*items, last) if path in item] for path in last)
    numeric = (values for values in columns if all(type(value) in (int, float) for value in values))
    return any(total and math.isclose(sum(parts), total) for *parts, total in numeric)


def _note_left_out(name: str, header: Row, body: list[Row], used: set[int | None]) -> None:
    unused = [
        repr(terminal.one_line(heading, 40)) if heading else f"column {column + 1}"
        for column, heading in enumerate(header.headings)
        if column not in used and any(row.cell(column).strip() for row in body)
    ]
    if unused:
        terminal.note(f"{name}: left out {', '.join(unused)}, for which the input has no field.")


def _assembled(values: dict[Path, Any], shape: Shape, paths: list[Path]) -> Any:
    """An empty cell leaves its field out, or else is null or empty text where the field is required and takes that."""
    if () in values:
        return values[()]
    record = {}
    for name in dict.fromkeys(path[0] for path in paths):
        inner = {path[1:]: value for path, value in values.items() if path[0] == name}
        inner_paths = [path[1:] for path in paths if path[0] == name and path[1:]]
        if inner:
            record[name] = inner[()] if () in inner else _assembled(inner, shape.field(name), inner_paths)
        elif name in shape.required:
            field = shape.field(name)
            if "null" in field.types or not field.types:
                record[name] = None
            elif field.formats == {None} and "number" not in field.types:
                record[name] = ""
            elif inner_paths:
                record[name] = _assembled({}, field, inner_paths)
    return record


def _repeated(header: Row, first: int, second: int) -> Stop:
    names = f"{first + 1} ({header.headings[first]!r}) and {second + 1} ({header.headings[second]!r})"
    return Stop(f"{header.place}: columns {names} name the same thing. Rename or delete one.")


def _listed(header: Row) -> list[str]:
    return [terminal.one_line(heading, 40) for heading in header.headings[:30]]
