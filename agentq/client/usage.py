"""What runs have used, summed by tenant, agent, model and day."""

import csv
import io
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import cast, get_args

from pydantic import BaseModel, ConfigDict

from agentq.archive.rows import TOKENS, Dimension, UsageQuery
from agentq.client import submission
from agentq.errors import InvalidInput, choices, encodable
from agentq.store import usage
from agentq.store.store import Store

Moment = datetime | date | timedelta
"""A datetime with a time zone, a day's start in UTC, or so long ago."""

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
FIGURES = ("runs", "model_calls", *TOKENS, "cost_usd", "unpriced_calls")

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class UsageRow(BaseModel):
    """One row of `client.usage()`. Of the first four fields, those that it was not summed by are None."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    tenant: str | None = None
    """None also stands for the runs that have no tenant."""
    agent: str | None = None
    model: str | None = None
    day: date | None = None
    """In UTC."""
    runs: int = 0
    """The runs that were created, child runs included. In a sum by model, those that called the model."""
    model_calls: int = 0
    input_tokens: int = 0
    """The cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0
    unpriced_calls: int = 0
    """The calls that `cost_usd` leaves out, because their model's price was not known."""


def read(
    store: Store,
    by: str | Sequence[str],
    since: Moment | None,
    until: Moment | None,
    tenant: str | None,
    agent: str | None,
) -> list[UsageRow]:
    submission.Options.of({"tenant": tenant})
    names = dimensions(by)
    query = UsageQuery(names, _millis(since, "since"), _millis(until, "until"), tenant, agent and encodable(agent))
    if query.since is not None and query.until is not None and query.until < query.since:
        raise InvalidInput("until must not be before since.", "until")
    groups = usage.sums(store, query).groups
    return [
        UsageRow.model_validate(
            dict(zip(names, group, strict=True)) | {name: round(amount, 9) for name, amount in groups[group].items()}
        )
        for group in sorted(groups, key=lambda group: [value or "" for value in group])
        if any(groups[group].values())
    ]


def dimensions(by: str | Sequence[str]) -> list[Dimension]:
    """Each may be several names with commas between them."""
    given = [by] if isinstance(by, str) or not isinstance(by, Sequence) else by
    names = [name.strip() for item in given for name in str(item).split(",") if name.strip()]
    for name in names:
        if name not in DIMENSIONS:
            raise InvalidInput(f"Usage cannot be summed by {name[:40]!r}. {choices(name[:40], DIMENSIONS)}", "by")
    return cast(list[Dimension], list(dict.fromkeys(names)))


def as_csv(rows: Sequence[UsageRow], by: Sequence[Dimension]) -> str:
    """With a heading. Text that a spreadsheet would run or change gets an apostrophe in front of it."""
    written = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that also splits at semicolons or tabs.
    writer = csv.writer(written, quoting=csv.QUOTE_ALL)
    writer.writerow([*by, *FIGURES])
    writer.writerows([_cell(getattr(row, name)) for name in (*by, *FIGURES)] for row in rows)
    return written.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return value
    # Only what begins with a letter is sure to stay as it is: 007 would lose its zeros, and 1-2 become a date.
    return value if value[:1].isalpha() and value.lower() not in ("true", "false") else f"'{value}"


def _millis(moment: Moment | None, field: str) -> int | None:
    if moment is None:
        return None
    if isinstance(moment, timedelta):
        seconds = time.time() - abs(moment.total_seconds())
    elif isinstance(moment, datetime) and moment.utcoffset() is not None:
        seconds = moment.timestamp()
    elif isinstance(moment, date) and not isinstance(moment, datetime):
        seconds = datetime(moment.year, moment.month, moment.day, tzinfo=UTC).timestamp()
    else:
        raise InvalidInput(f"{field} must be a datetime with a time zone, a date, or a timedelta before now.", field)
    return round(min(max(seconds, 0), _LATEST) * 1000)
