"""What runs have used, summed by tenant, agent, model and day."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import date
from typing import cast, get_args

from pydantic import BaseModel, ConfigDict

from agentq.archive.rows import TOKENS, Dimension, UsageQuery
from agentq.client import checks, moments, submission
from agentq.client.moments import Moment
from agentq.errors import InvalidInput, choices
from agentq.store import usage
from agentq.store.store import Store

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
FIGURES = ("runs", "model_calls", *TOKENS, "cost_usd", "unpriced_calls")

# Text that a spreadsheet leaves as it is. It would run =1+1, drop the zeros of 007, and make a date of MAR1.
_PLAIN = re.compile(r"(?!true$|false$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)[^\W\d_]", re.I)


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


def known_cost(row: UsageRow) -> float | None:
    """None if no call had a price, so that the row does not look free."""
    return None if row.unpriced_calls and not row.cost_usd else row.cost_usd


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
    start, end = moments.period(since, until)
    query = UsageQuery(names, start, end, tenant, agent and checks.text(agent, "agent"))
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
    return value if _PLAIN.match(value) else f"'{value}"
