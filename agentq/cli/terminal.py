"""All that the command prints goes through here, so that no model, tool or user can drive the terminal."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

# Control characters but for tab and newline, the marks that reorder text, and what UTF-8 cannot encode.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """The text with its control characters spelt out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(clean(text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else f"{line[: limit - 3]}..."


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON that is safe on a terminal, and still decodes to the exact value."""
    from pydantic_core import to_jsonable_python

    plain = "utf" not in (sys.stdout.encoding or "").lower()
    text = json.dumps(value, default=to_jsonable_python, ensure_ascii=plain, indent=indent)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def show(text: str = "") -> None:
    """Data, on stdout."""
    _write(text, sys.stdout)


def note(text: str = "") -> None:
    """Progress, advice and errors, on stderr."""
    _write(text, sys.stderr)


def show_json(value: Any) -> None:
    show(as_json(value, indent=2))


def show_value(value: Any) -> None:
    """Text as it is, and anything else as JSON."""
    show(value if isinstance(value, str) else as_json(value, indent=2))


def show_table(rows: Iterable[Sequence[object]], heads: Sequence[str] = ()) -> None:
    """One line a row whatever the terminal's width, so that an id can be copied and the lines piped."""
    from rich.cells import cell_len, set_cell_size

    lines = [[one_line(str(cell), 300) for cell in row] for row in ([heads, *rows] if heads else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        show("  ".join(map(set_cell_size, line, widths)).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.2f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


@contextmanager
def stdout_kept_clear() -> Iterator[None]:
    """Sends to stderr whatever the user's code, or a process that it starts, prints meanwhile."""
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)


class LogNotes(logging.Handler):
    """Logs as clean text, since an exception can quote a model or a tool."""

    def emit(self, record: logging.LogRecord) -> None:
        # The engine's warnings are in the run's events too. Only their tracebacks add anything.
        if record.exc_info or record.name != "agentq":
            note(self.format(record))


def _write(text: str, stream: TextIO) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(clean(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
