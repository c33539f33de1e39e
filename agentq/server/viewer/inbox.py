"""The approver's inbox: all that waits for a person, to be answered in place."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request, Response

from agentq.core import allowance
from agentq.errors import NotFound
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given, Services
from agentq.server.viewer import asking
from agentq.server.viewer.rendering import page
from agentq.store import runs

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)

_RUNS, _ITEMS_OF_A_RUN = 20, 10


@router.get("/inbox")
@needs("read")
async def inbox(request: Request, given: Given, agent: str = "", tenant: str = "", after: str = "") -> Response:
    found = await given.client.runs(
        waiting_for="person", agent=agent or None, tenant=tenant or None, limit=_RUNS, after=after or None
    )
    asked = {}
    for run in found.runs:
        # One run's large arguments must not close the inbox, and neither must a run that has just been deleted.
        with allowance.optional(given.memory.most), suppress(NotFound):
            asked[run.id] = await _first_items(given, run.id)
    agents = [info.name for info in await given.client.agents()]
    values = {"found": found, "asked": asked, "filters": {"agent": agent, "tenant": tenant}, "agents": agents}
    return await asyncio.to_thread(page, request, "inbox.html", after=after, **values)


async def _first_items(given: Services, id: str) -> tuple[list[asking.Item], int]:
    """And how many more there are."""
    pending = await (await given.client.get(id)).pending()
    record = await asyncio.to_thread(runs.load, given.store, id)
    items = await asyncio.to_thread(asking.items, given.store, record, pending[:_ITEMS_OF_A_RUN])
    return items, len(pending[_ITEMS_OF_A_RUN:])
