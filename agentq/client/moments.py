"""Reads the `since` and `until` of a query."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from agentq.errors import InvalidInput

Moment = datetime | date | timedelta | str
"""A datetime with a time zone, a day's start in UTC, so long ago, or text such as `2030-01-31`, `2030-01` or `30d`."""

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def period(since: Moment | None, until: Moment | None) -> tuple[int | None, int | None]:
    start = None if since is None else millis(since, "since")
    end = None if until is None else millis(until, "until")
    if start is not None and end is not None and end < start:
        raise InvalidInput("until must not be before since.", "until")
    return start, end


def millis(moment: Moment, field: str) -> int:
    """Since 1970, and within what a database takes for a time."""
    if (seconds := _seconds(moment)) is None:
        raise InvalidInput(
            f"{field} must be a day such as 2030-01-31, a month such as 2030-01, a time with its zone such as "
            f"2030-01-31T09:00Z, or a time ago such as 30d. It was {moment!r:.60}.",
            field,
        )
    return round(min(max(seconds, 0), _LATEST) * 1000)


def _seconds(moment: object) -> float | None:
    match moment:
        case timedelta():
            return time.time() - abs(moment.total_seconds())
        case datetime():
            return None if moment.utcoffset() is None else moment.timestamp()
        case date():
            return datetime(moment.year, moment.month, moment.day, tzinfo=UTC).timestamp()
        case str() if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd])", moment.strip()):
            return time.time() - float(ago[1]) * _UNITS[ago[2]]
        case str():
            text = moment.strip()
            with suppress(ValueError):
                return _seconds(date.fromisoformat(f"{text}-01" if re.fullmatch(r"[0-9]{4}-[0-9]{2}", text) else text))
            with suppress(ValueError, OverflowError):
                return _seconds(datetime.fromisoformat(text))
    return None
