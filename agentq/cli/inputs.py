"""Reads an input, or a batch of them, from an argument, a file or stdin."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from agentq.cli.exits import Stop
from agentq.cli.options import Format
from agentq.core import limits, payloads, textfile
from agentq.errors import InvalidInput

Schema = Mapping[str, Any] | None

_SUFFIXES = {".json": Format.JSON, ".jsonl": Format.JSONL, ".ndjson": Format.JSONL}
_GAP = re.compile(r"[\s\ufeff]*")
_ARRAY_GAP = re.compile(r"[\s\ufeff]*[\[,]\s*")
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')


class _Constant(ValueError):
    """NaN or Infinity, which Python writes and JSON does not have."""


@dataclass(frozen=True)
class Item:
    value: Any
    place: str
    """Such as `jobs.jsonl, line 7`. Empty for an argument."""

    def check(self, schema: Schema) -> None:
        try:
            payloads.checked(self.value, schema, "input")
        except InvalidInput as error:
            raise Stop(f"{self.place}: {error}" if self.place else str(error)) from None


def read(
    argument: str | None, file: str | None, format: Format | None, schema: Schema, batch: bool | None
) -> Item | list[Item]:
    """A list is a batch. `batch` settles it where the input could be either."""
    if argument is not None and file is not None:
        raise Stop("Give the input once: as the argument, or with --file.")
    if "" in (argument, file):
        raise Stop("The input is empty.")
    if (file or argument or "-") == "-" and (sys.stdin is None or (sys.stdin.isatty() and not (file or argument))):
        raise Stop("Give an input: as the argument, with --file, or on stdin.")
    if argument is not None and argument != "-" and not (format is not Format.TEXT and _names_a_file(argument)):
        if re.search("[\udc80-\udcff]", argument):  # How Python keeps the bytes that it could not decode.
            raise Stop("The input is not UTF-8 text. Convert it, for example with iconv.")
        if format is None and not batch:
            return Item(value_of(argument, schema, "The input"), "")
        name, text = "The input", argument
    else:
        name, text = _contents(file or argument or "-")
        format = format or _SUFFIXES.get(Path(name).suffix.lower())
    if _GAP.fullmatch(text):
        raise Stop(f"{name} is empty.")
    format = format or _recognised(text, schema, batch)
    if format is Format.TEXT:
        item = Item(text.removesuffix("\n"), name)
        return [item] if batch else item
    if format is Format.LINES:
        items = [Item(line, f"{name}, line {number}") for number, line in _lines(text)]
    elif _is_json_lines(text):
        items = [Item(parse(line, name, number), f"{name}, line {number}") for number, line in _lines(text)]
    else:
        with _explained(text, name):
            items = [Item(value, f"{name}, line {line}") for line, value in _values(text)]
        if len(items) == 1 and not (format is Format.JSONL and _fits(items[0].value, schema)):
            return _document(items[0].value, text, name, schema, batch)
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
    with _explained(text, name, line):
        return _decoder().decode(text)


@contextmanager
def _explained(text: str, name: str, line: int | None = None) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        place = f"{name}, line {line or error.lineno}, column {error.colno}"
        raise Stop(f"{place}: this is not valid JSON ({error.msg}).{_hint(error, bool(line))}") from None
    except _Constant as error:
        start = next(found.start() for found in _STRING_OR_CONSTANT.finditer(text) if found[1])
        line = line or text.count("\n", 0, start) + 1
        raise Stop(f"{name}, line {line}: {error} is not a JSON value. Use null or a number.") from None
    except (ValueError, RecursionError) as error:
        problem = error if isinstance(error, ValueError) else f"it is nested more than {limits.JSON_DEPTH} levels deep"
        raise Stop(f"{name}{f', line {line}' if line else ''}: {problem}.") from None


def _hint(error: json.JSONDecodeError, is_line: bool) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith("```"):
        return " Remove the Markdown fence."
    if rest.startswith(("#", "//", "/*")):
        return " Remove the comment."
    if before.endswith(",") and rest.startswith(("]", "}")):
        return " Remove the comma before the closing bracket."
    return " JSON Lines has one whole value on each line. For plain text, add --format text or lines." * is_line


def _values(text: str, gap: re.Pattern[str] = _GAP) -> Iterator[tuple[int, Any]]:
    """JSON values that follow one another, each with the line that it begins on."""
    decoder, line, start, end = _decoder(), 1, 0, 0
    while (skipped := gap.match(text, end)) and skipped.end() < len(text):
        line, start = line + text.count("\n", start, skipped.end()), skipped.end()
        value, end = decoder.raw_decode(text, start)
        yield line, value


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
    if _is_json_lines(text):
        return Format.JSONL
    if not text.lstrip().startswith(("{", "[", '"')):
        return Format.LINES if batch and _fits("text", schema) else Format.TEXT if _fits(text, schema) else Format.JSON
    if batch or not _fits(text, schema):
        return Format.JSON
    try:
        first, *more = (value for _, value in _values(text))
    except (ValueError, RecursionError):
        # Prose can begin with a bracket, but it is a broken array that begins like this.
        return Format.JSON if re.match(r'\s*\[\s*[{"]', text) else Format.TEXT
    return Format.JSON if more or isinstance(first, list) or _fits(first, schema) else Format.TEXT


def _is_json_lines(text: str) -> bool:
    """Also when a line is broken, so that the line is named and the file is not taken for one long prompt."""
    lines = [line for _, line in _lines(text)]
    if len(lines) < 2 or lines[0] in ("{", "[") or _is_json(text):
        return False
    whole = [line[0] in '{["' and _is_json(line) for line in lines[:50]]
    return 2 * sum(whole) >= len(whole)


def _document(value: Any, text: str, name: str, schema: Schema, batch: bool | None) -> Item | list[Item]:
    whole = Item(value, name)
    if batch is False or not isinstance(value, list):
        return [whole] if batch else whole
    # An agent that takes a prompt also takes a list of its parts, but a file of texts is a file of prompts.
    are_prompts = _fits("text", schema) and all(isinstance(item, str) for item in value)
    if batch is None and not are_prompts and _fits(value, schema):
        if value and all(_fits(item, schema) for item in value):
            raise Stop(f"{name} holds an array, which this agent also takes as one input. Add --batch or --single.")
        return whole
    if not value:
        raise Stop(f"{name} holds an empty array.")
    members = enumerate(_values(text, _ARRAY_GAP), 1)
    return [Item(item, f"{name}, line {line} (item {number})") for number, (line, item) in members]


def _fits(value: Any, schema: Schema) -> bool:
    try:
        payloads.checked(value, schema, "input")
    except InvalidInput:
        return False
    return True


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _decoder() -> json.JSONDecoder:
    return json.JSONDecoder(object_pairs_hook=_unique, parse_constant=_refuse)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            raise ValueError(f"the field {name!r} has two values. Keep one")
    return fields


def _refuse(constant: str) -> NoReturn:
    raise _Constant(constant)
