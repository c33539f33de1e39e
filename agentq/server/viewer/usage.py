"""The page of usage: a chart by day, and the sums as a table."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response

from agentq.archive.rows import Dimension
from agentq.client import moments
from agentq.client.usage import UsageRow, known_cost
from agentq.errors import InvalidInput
from agentq.server.api import accounts
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given
from agentq.server.viewer import chart, rendering

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)

_MEASURES: dict[str, Callable[[UsageRow], float]] = {
    "cost": lambda row: row.cost_usd,
    "tokens": lambda row: row.input_tokens + row.output_tokens,
    "runs": lambda row: row.runs,
}
_USUAL_DAYS = 30
_SHOWN_ROWS = 200


@router.get("/usage")
@needs("read")
async def usage_page(
    request: Request,
    given: Given,
    by: Literal["tenant", "agent", "model"] = "tenant",
    show: Literal["cost", "tokens", "runs"] | None = None,
    since: str = "",
    until: str = "",
    tenant: str = "",
    agent: str = "",
    format: Literal["html", "csv"] = "html",
) -> Response:
    today = datetime.now(UTC).date()
    since = since or str(today - timedelta(_USUAL_DAYS - 1))

    async def sums(*names: Dimension) -> list[UsageRow]:
        return await given.client.usage(
            by=names, since=since, until=until or None, tenant=tenant or None, agent=agent or None
        )

    filters = {"by": by, "show": show, "since": since, "until": until, "tenant": tenant, "agent": agent}
    try:
        daily = await sums(by, "day")
    except InvalidInput as error:
        return rendering.page(request, "usage.html", 422, filters=filters, refusal=str(error))
    if format == "csv":
        return accounts.download(daily, [by, "day"])
    rows = await sums(by)
    show = show or ("cost" if any(row.cost_usd for row in rows) else "tokens")
    measure, first = _MEASURES[show], _day(moments.millis(since, "since"))
    last = min(_day(moments.millis(until, "until") - 1), today) if until else today
    points = ((row.day or first, getattr(row, by) or f"(no {by})", measure(row)) for row in daily)
    total = UsageRow(cost_usd=sum(row.cost_usd for row in rows), unpriced_calls=sum(row.unpriced_calls for row in rows))
    return rendering.page(
        request,
        "usage.html",
        filters=filters | {"show": show},
        refusal=None,
        chart=chart.draw(points, first, last),
        frame=chart,
        rows=sorted(rows, key=measure, reverse=True)[:_SHOWN_ROWS],
        known_cost=known_cost,
        hidden=max(len(rows) - _SHOWN_ROWS, 0),
        cost=known_cost(total),
        tokens=sum(map(_MEASURES["tokens"], rows)),
        unpriced=total.unpriced_calls,
    )


def _day(millis: int) -> date:
    return datetime.fromtimestamp(max(millis, 0) // 1000, UTC).date()
