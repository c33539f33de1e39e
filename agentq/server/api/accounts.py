"""What tenants have used, and erasing one."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import Field

from agentq.archive.rows import Dimension
from agentq.client.erasing import Erased
from agentq.client.usage import UsageRow, as_csv, dimensions
from agentq.server.api.route import Route
from agentq.server.api.shapes import Control
from agentq.server.permissions import needs
from agentq.server.services import Given

router = APIRouter(route_class=Route, tags=["usage"])

When = Annotated[
    str | None,
    Query(description="A day or a month in UTC (`2030-01-31`, `2030-01`), an ISO time, or so long ago (`30d`)."),
]


class Erasure(Control):
    tenant: str | None = None
    thread: str | None = Field(None, description="Only this thread, of that tenant or of none.")


@router.get("/usage", response_model=list[UsageRow], responses={200: {"content": {"text/csv": {}}}})
@needs("read")
async def usage(
    given: Given,
    by: Annotated[list[str] | None, Query(description="`tenant` (the default), `agent`, `model` or `day`.")] = None,
    since: When = None,
    until: When = None,
    tenant: str | None = None,
    agent: str | None = None,
    format: Literal["json", "csv"] = "json",
) -> list[UsageRow] | Response:
    """Runs, tokens and cost, summed by one or more of tenant, agent, model and day. `until` is left out."""
    names = dimensions(by or "tenant")
    rows = await given.client.usage(by=names, since=since, until=until, tenant=tenant, agent=agent)
    return download(rows, names) if format == "csv" else rows


@router.post("/erase")
@needs("admin")
async def erase(given: Given, body: Erasure) -> Erased:
    """Removes all of a tenant or a thread from Redis, the archive and the files, unfinished runs included."""
    return await given.client.erase(tenant=body.tenant, thread=body.thread, by=body.by)


def download(rows: list[UsageRow], by: list[Dimension]) -> Response:
    # Excel reads a file with no byte order mark in the system's old encoding.
    content = as_csv(rows, by).encode("utf-8-sig")
    return Response(content, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="usage.csv"'})
