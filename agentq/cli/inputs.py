"""Reads an input, or a batch of them, from an argument, a file or stdin."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from agentq import limits, submission, textfile
from agentq.cli.exits import Stop
from agentq.cli.options import Format
from agentq.errors import InvalidInput

Schema = Mapping[str, Any] | None

_SUFFIXES = {".json": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL}
_ARRAY_GAP = re.compile(r"\s*[\[,]\s*")


@dataclass(frozen=True)
class Item:
    value: Any
    place: str
    """Such as `jobs.jsonl, line 7`."""

    def check(self, schema: Schema) -> None:
        try:
            submission.checked(self.value, schema, "input")
        except InvalidInput as error:
            raise Stop(f"{self.place}: {error}") from None


def read(
    argument: str | None, file: str | None, format: Format | None, schema: Schema, batch: bool | None
) -> Item | list[Item]:
    """A list is a batch. `batch` settles it where the input could be either."""
    if argument is not None and file is not None:
        raise Stop("Give the input once: as the argument, or with --file.")
    if argument is None and file is None and sys.stdin.isatty():
        raise Stop("Give an input: as the argument, with --file, or on stdin.")
    if argument is not None and argument != "-" and not (format is not Format.TEXT and _names_a_file(argument)):
        if format is None and not batch:
            return Item(value_of(argument, schema, "The input"), "The input")
        name, text = "The input", argument
    else:
        name, text = _contents(file or argument or "-")
        format = format or _SUFFIXES.get(Path(name).suffix.lower())
    if not text.strip():
        raise Stop(f"{name} is empty.")
    format = format or _recognised(text, schema, batch)
    if format is Format.TEXT:
        item = Item(text.removesuffix("\n"), name)
        return [item] if batch else item
    if format is Format.JSON and not _is_json_lines(text):
        return _document(text, name, schema, batch)
    items = [
        Item(line if format is Format.LINES else parse(line, name, number), f"{name}, line {number}")
        for number, line in _lines(text)
    ]
    if batch is False and len(items) > 1:
        raise Stop(f"{name} holds {len(items):,} inputs, and one is wanted. `agentq submit` makes a batch of them.")
    return items[0] if batch is False else items


def value_of(text: str, schema: Schema, name: str) -> Any:
    """What was typed: text where the schema takes text, and otherwise JSON."""
    is_text = _fits(text, schema)
    try:
        value = parse(text, name)
    except Stop:
        if is_text or not text.lstrip().startswith(("{", "[")):
            return text  # If it does not fit, the schema's complaint says more than the parser's.
        raise
    return text if is_text and not (isinstance(value, dict | list) and _fits(value, schema)) else value


def keyed(items: list[Item], field: str | None) -> dict[str, Item]:
    """Each item under the value of its `field`, or under its position."""
    found: dict[str, Item] = {}
    for position, item in enumerate(items):
        key = position if field is None else item.value.get(field) if isinstance(item.value, dict) else None
        if type(key) not in (str, int) or not 1 <= len(str(key)) <= limits.KEY_LENGTH:
            raise Stop(f"{item.place}: --key needs a field {field!r} that holds a whole number or a short text.")
        if (first := found.setdefault(str(key), item)) is not item:
            raise Stop(f"{item.place}: the key {key!r} is already that of {first.place}. Give each its own.")
    return found


def parse(text: str, name: str, line: int | None = None) -> Any:
    """`line` is the number of the line that `text` is, if it is one."""
    try:
        return json.loads(text, object_pairs_hook=_unique, parse_constant=_refuse)
    except json.JSONDecodeError as error:
        place = f"{name}, line {line or error.lineno}, column {error.colno}"
        hint = " JSON Lines has one whole value on each line, and text in double quotes." if line else ""
        raise Stop(f"{place}: this is not valid JSON ({error.msg}).{hint}") from None
    except (ValueError, RecursionError) as error:
        problem = error if isinstance(error, ValueError) else f"it is nested more than {limits.JSON_DEPTH} levels deep"
        raise Stop(f"{name}{f', line {line}' if line else ''}: {problem}.") from None


def _names_a_file(argument: str) -> bool:
    """A mistyped file name must not go to the model as a prompt, but a sentence may end in one."""
    return Path(argument).suffix.lower() in _SUFFIXES and (os.path.isfile(argument) or len(argument.split()) == 1)


def _contents(path: str) -> tuple[str, str]:
    name = "stdin" if path == "-" else path
    try:
        return name, textfile.decode(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), name)
    except OSError as error:
        raise Stop(f"{name} cannot be read: {error.strerror}. Check the path.") from None


def _lines(text: str) -> list[tuple[int, str]]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold. Joined files keep their marks.
    numbered = enumerate((line.removeprefix("\ufeff").strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in numbered if line]


def _recognised(text: str, schema: Schema, batch: bool | None) -> Format:
    start = text.lstrip()[0]
    if _is_json_lines(text) or (start in '{["' and _is_json(text)):
        is_prose = start == "{" and _is_json(text) and _fits(text, schema) and not _fits(json.loads(text), schema)
        return Format.TEXT if is_prose else Format.JSON
    if batch and start not in '{["':
        return Format.LINES
    return Format.TEXT if _fits(text, schema) and not batch else Format.JSON


def _is_json_lines(text: str) -> bool:
    """Also when a line is broken, so that the line is named and the file is not taken for one long prompt."""
    lines = [line for _, line in _lines(text)]
    if len(lines) < 2 or lines[0] in ("{", "[") or _is_json(text):
        return False
    whole = [line[0] in '{["' and _is_json(line) for line in lines[:50]]
    return 2 * sum(whole) >= len(whole)


def _document(text: str, name: str, schema: Schema, batch: bool | None) -> Item | list[Item]:
    whole = Item(parse(text, name), name)
    if batch is False or not isinstance(whole.value, list):
        return [whole] if batch else whole
    if batch is None and _fits(whole.value, schema):
        if whole.value and all(_fits(value, schema) for value in whole.value):
            raise Stop(f"{name} holds an array, which this agent also takes as one input. Add --batch or --single.")
        return whole
    if not whole.value:
        raise Stop(f"{name} holds an empty array.")
    items, line, counted, end, decoder = [], 1, 0, 0, json.JSONDecoder()
    for number, value in enumerate(whole.value, 1):
        gap = _ARRAY_GAP.match(text, end)
        assert gap
        line, counted = line + text.count("\n", counted, gap.end()), gap.end()
        end = decoder.raw_decode(text, gap.end())[1]
        items.append(Item(value, f"{name}, line {line} (item {number})"))
    return items


def _fits(value: Any, schema: Schema) -> bool:
    try:
        submission.checked(value, schema, "input")
    except InvalidInput:
        return False
    return True


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            raise ValueError(f"the field {name!r} has two values. Keep one")
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value. Use null or a number")
