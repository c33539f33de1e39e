"""The list of batches, the page of one, and what its buttons do."""

import time
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from agentq.core.budget import Budget
from agentq.server.api.batches import NamedBatch
from agentq.server.permissions import needs
from agentq.server.services import Given
from agentq.server.viewer.forms import BY, FormRoute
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
    return page(request, "batch.html", batch=info, errors=errors, items=items, now=time.time())


@router.post("/{batch_id}/retry")
@needs("control")
async def retry(
    batch: NamedBatch, code: Annotated[str, Form()] = "", max_steps: Annotated[int | None, Form()] = None
) -> Response:
    await batch.retry(codes=[code] if code else None, max_steps=max_steps, by=BY)
    return see(f"/batches/{batch.id}")


@router.post("/{batch_id}/cancel")
@needs("control")
async def cancel(batch: NamedBatch) -> Response:
    await batch.cancel(by=BY)
    return see(f"/batches/{batch.id}")


@router.post("/{batch_id}/top-up")
@needs("admin")
async def top_up(
    batch: NamedBatch, tokens: Annotated[int | None, Form()] = None, usd: Annotated[float | None, Form()] = None
) -> Response:
    await batch.top_up(Budget(tokens=tokens, usd=usd), by=BY)
    return see(f"/batches/{batch.id}")
