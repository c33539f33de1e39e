"""The list of batches, the page of one, and what its buttons do."""

import asyncio
import time
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from agentq.errors import Conflict
from agentq.server.api.batches import NamedBatch
from agentq.server.permissions import needs
from agentq.server.services import Given
from agentq.server.viewer import budgets
from agentq.server.viewer.forms import BY, FormRoute, More, Text, check_unchanged
from agentq.server.viewer.rendering import page, see

router = APIRouter(prefix="/batches", route_class=FormRoute, include_in_schema=False)


@router.get("")
@needs("read")
async def batch_list(request: Request, given: Given, agent: str = "", tenant: str = "", after: str = "") -> Response:
    found = await given.client.batches(agent=agent or None, tenant=tenant or None, after=after or None)
    agents = [info.name for info in await given.client.agents()]
    filters = {"agent": agent, "tenant": tenant}
    return page(request, "batches.html", found=found, filters=filters, after=after, agents=agents)


@router.get("/{batch_id}")
@needs("read")
async def batch_page(request: Request, given: Given, batch: NamedBatch) -> Response:
    info, errors = await batch.info(), await batch.errors()
    items = await given.client.runs(batch=batch.id, limit=20)
    budget = budgets.of_batch(info.id, info.budget) if info.budget else None
    return page(request, "batch.html", batch=info, budget=budget, errors=errors, items=items, now=time.time())


@router.post("/{batch_id}/retry")
@needs("control")
async def retry(
    batch: NamedBatch, code: Text = "", max_steps: Annotated[int | None, Form()] = None, seen: Text = ""
) -> Response:
    check_unchanged(seen, (await batch.info()).ended_at, "This batch has been retried")
    await batch.retry(codes=[code] if code else None, max_steps=max_steps, by=BY)
    return see(f"/batches/{batch.id}")


@router.post("/{batch_id}/cancel")
@needs("control")
async def cancel(batch: NamedBatch) -> Response:
    await batch.cancel(by=BY)
    return see(f"/batches/{batch.id}")


@router.post("/{batch_id}/top-up")
@needs("admin")
async def top_up(given: Given, batch: NamedBatch, more: More, seen: Text = "") -> Response:
    if not (figures := (await batch.info()).budget):
        raise Conflict("This batch has no budget to top up.")
    row = budgets.of_batch(batch.id, figures)
    check_unchanged(seen, row.seen, "This budget has been topped up")
    await asyncio.to_thread(budgets.top_up, given.client, row, more, None, BY)
    return see(f"/batches/{batch.id}")
