"""The list of runs, and the way to a run or a batch by its id."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from agentq.errors import InvalidInput, NotFound
from agentq.server.api.runs import pairs
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given
from agentq.server.viewer.rendering import page, see
from agentq.store import fleet, short_ids
from agentq.store.schema import Status
from agentq.store.waiting import WAITS

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)


@router.get("/")
@needs("read")
async def run_list(
    request: Request,
    given: Given,
    agent: str = "",
    status: str = "",
    tenant: str = "",
    thread: str = "",
    batch: str = "",
    parent: str = "",
    waiting_for: str = "",
    since: str = "",
    until: str = "",
    metadata: Annotated[tuple[str, ...], Query()] = (),
    after: str = "",
) -> Response:
    filters = {"agent": agent, "status": status, "tenant": tenant, "thread": thread, "batch": batch, "parent": parent}
    filters |= {"waiting_for": waiting_for, "since": since, "until": until}
    chosen: dict[str, Any] = {name: value for name, value in filters.items() if value}
    wanted, found, refusal = [item for item in metadata if item], None, None
    try:
        found = await given.client.runs(**chosen, metadata=pairs(wanted), after=after or None)
    except InvalidInput as error:
        refusal = str(error)
    return page(
        request,
        "list.html",
        422 if refusal else 200,
        found=found,
        refusal=refusal,
        filters=filters | {"metadata": wanted},
        after=after,
        statuses=list(Status),
        waits=WAITS,
        agents=[info.name for info in await given.client.agents()],
        workers=await asyncio.to_thread(fleet.workers, given.store) if given.caller.may("monitor") else None,
        now=time.time(),
    )


@router.get("/runs")
@needs("read")
async def find(given: Given, id: str = "") -> Response:
    if not (id := id.strip()):
        return see("/")
    try:
        return see(f"/runs/{(await given.client.get(id)).id}")
    except NotFound:
        with suppress(NotFound):
            return see(f"/batches/{(await given.client.batch(id)).id}")
        runs = await asyncio.to_thread(short_ids.completed, given.store, "run", id)
        batches = await asyncio.to_thread(short_ids.completed, given.store, "batch", id)
        paths = [f"/runs/{run}" for run in runs] + [f"/batches/{batch}" for batch in batches]
        if not paths:
            raise
    if len(paths) > 1:
        raise InvalidInput(f"Several ids begin with {id}: {', '.join([*runs, *batches][:10])}. Give more of it.", "id")
    return see(paths[0])
