"""Log lines that name their run and step, and hold no secret."""

import copy
import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import Any

from opentelemetry import trace

from agentq.core import masking

Redact = Callable[[str], str]

_step: ContextVar[tuple[str, str] | None] = ContextVar("step", default=None)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextmanager
def log_context(run: str, step: str) -> Iterator[None]:
    token = _step.set((run, step))
    try:
        yield
    finally:
        _step.reset(token)


def set_up(redact: Redact, as_json: bool) -> None:
    """Takes over the formatting of the handlers that exist now. Where they write, and from which level, stays."""
    # Celery's task logger has handlers of its own.
    for handler in (*logging.getLogger().handlers, *logging.getLogger("celery.task").handlers):
        if not isinstance(handler.formatter, _Json | _Text):
            layout = handler.formatter or logging.Formatter()
            handler.setFormatter(_Json(redact) if as_json else _Text(redact, layout))


@cache
def mask_records() -> None:
    """From now on, a record that is made in a step has none of its run's secrets, whichever handlers it goes to."""
    make = logging.getLogRecordFactory()

    def make_masked(*args: Any, **options: Any) -> logging.LogRecord:
        record = make(*args, **options)
        if mask := masking.current():
            _mask(record, mask)
        return record

    logging.setLogRecordFactory(make_masked)


def _mask(record: logging.LogRecord, mask: masking.Mask) -> None:
    """A record that quotes no secret stays as it is, for the handlers that read its arguments or its exception."""
    message = None
    with suppress(Exception):
        message = record.getMessage()
    if message is None:  # Its arguments do not fit it, and logging would print them to say so.
        with suppress(Exception):
            message = f"{record.msg} {record.args}"
    if message and (masked := mask.text(message)) != message:
        record.msg, record.args = masked, None
    traceback = _traceback(logging.Formatter(), record)
    if (masked := mask.text(traceback)) != traceback:
        record.exc_text, record.exc_info = masked, None


class _Text(logging.Formatter):
    def __init__(self, redact: Redact, layout: logging.Formatter) -> None:
        super().__init__()
        self._redact = redact
        self._layout = layout

    def format(self, record: logging.LogRecord) -> str:
        where = "[run {} step {}] ".format(*at) if (at := _step.get()) else ""
        # Other handlers get the same record.
        shown = copy.copy(record)
        shown.msg, shown.args = self._clean(where + record.getMessage()), None
        shown.exc_text, shown.exc_info = self._clean(_traceback(self, record)), None
        return self._layout.format(shown)

    def _clean(self, text: str) -> str:
        """An error may quote a model's text, which must not steer the terminal."""
        return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], self._redact(text))


class _Json(logging.Formatter):
    def __init__(self, redact: Redact) -> None:
        super().__init__()
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._redact(record.getMessage()),
        }
        if at := _step.get():
            line["run"], line["step"] = at
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": trace.format_trace_id(span.trace_id), "span_id": trace.format_span_id(span.span_id)}
        if traceback := _traceback(self, record):
            line["exception"] = self._redact(traceback)
        return json.dumps(line, default=str)


def _traceback(formatter: logging.Formatter, record: logging.LogRecord) -> str:
    if record.exc_info and record.exc_info[0]:
        return formatter.formatException(record.exc_info)
    return record.exc_text or ""
