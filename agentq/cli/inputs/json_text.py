"""Parses JSON so that no value is lost, and explains where it is broken."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from agentq.cli.exits import Stop
from agentq.core import limits

GAP = re.compile(r"[\s\ufeff]*")
ARRAY_GAP = re.compile(r"[\s\ufeff]*[\[,]\s*")
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')


class _Constant(ValueError):
    """NaN or Infinity, which Python writes and JSON does not have."""


def parse(text: str, name: str, line: int | None = None) -> Any:
    """`line` is the number of the line that `text` is, if it is one."""
    with explained(text, name, line):
        return _decoder().decode(text)


@contextmanager
def explained(text: str, name: str, line: int | None = None) -> Iterator[None]:
    """Turns a parser's error into a message with the place and, where it is known, the fix."""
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


def values(text: str, gap: re.Pattern[str] = GAP) -> Iterator[tuple[int, Any]]:
    """JSON values that follow one another, each with the line that it begins on."""
    decoder, line, start, end = _decoder(), 1, 0, 0
    while (skipped := gap.match(text, end)) and skipped.end() < len(text):
        line, start = line + text.count("\n", start, skipped.end()), skipped.end()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def lines(text: str) -> list[tuple[int, str]]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold. Joined files keep their marks.
    numbered = enumerate((line.removeprefix("\ufeff").strip() for line in text.split("\n")), 1)
    return [(number, line) for number, line in numbered if line]


def is_json_lines(text: str) -> bool:
    """Also when a line is broken, so that the line is named and the file is not taken for one long prompt."""
    written = [line for _, line in lines(text)]
    if len(written) < 2 or written[0] in ("{", "[") or _is_json(text):
        return False
    whole = [line[0] in '{["' and _is_json(line) for line in written[:50]]
    return 2 * sum(whole) >= len(whole)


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
        # By repr, since to Python 1 and true are equal.
        if name in fields and repr(fields[name]) != repr(value):
            raise ValueError(f"the field {name!r} has two values. Keep one")
        fields[name] = value
    return fields


def _refuse(constant: str) -> NoReturn:
    raise _Constant(constant)
