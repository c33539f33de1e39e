"""Reads HTTP's Retry-After header."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

_DAY = 86400.0


def seconds(header: str) -> float | None:
    """The delay that it asks for, as a number or a date, up to a day. None if it cannot be read."""
    with suppress(ValueError, OverflowError):
        if header[:1].isdigit():
            return min(float(header), _DAY)
        moment = parsedate_to_datetime(header)
        return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0), _DAY)
    return None
