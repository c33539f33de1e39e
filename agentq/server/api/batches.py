"""Many runs, submitted together."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from sse_starlette import ServerSentEvent

from agentq.client.batch import AsyncBatch
from agentq.server.api import streams
from agentq.server.api.route import Route
from agentq.server.api.runs import state
from agentq.server.api.shapes import Amounts, BatchState, Changed, IdempotencyKey, NewBatch, Retry, RunState
from agentq.server.services import Given

router = APIRouter(prefix="/batches", route_class=Route, tags=["batches"])


async def _batch(given: Given, batch_id: str) -> AsyncBatch[Any]:
    return await given.client.batch(batch_id)


NamedBatch = Annotated[AsyncBatch[Any], Depends(_batch)]


@router.post("", status_code=201)
async def submit_batch(given: Given, job: NewBatch, response: Response, key: IdempotencyKey = None) -> BatchState:
    """Every input is checked before any is submitted."""
    batch = await given.client.submit_many(job.agent, job.inputs, **job.options(key))
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return await get_batch(batch)


@router.get("/{batch_id}")
async def get_batch(batch: NamedBatch) -> BatchState:
    return BatchState(id=batch.id, counts=await batch.counts())


@router.get("/{batch_id}/run")
async def get_batch_item(batch: NamedBatch, key: str) -> RunState:
    """The run of the item with this key."""
    return await state(await batch.run(key))


@router.get("/{batch_id}/results", response_class=Response, responses=streams.RESPONSES)
async def batch_results(batch: NamedBatch) -> Response:
    """A `result` for each item as it ends, from the first on, and then `end` with the counts."""

    async def messages() -> AsyncIterator[ServerSentEvent]:
        async for result in batch.results():
            yield streams.message("result", result)
        yield streams.message("end", await get_batch(batch))

    return streams.respond(messages())


@router.post("/{batch_id}/cancel")
async def cancel_batch(batch: NamedBatch) -> Changed:
    """Cancels the items that have not ended."""
    return Changed(count=await batch.cancel())


@router.post("/{batch_id}/retry")
async def retry_batch(batch: NamedBatch, body: Retry | None = None) -> Changed:
    """Retries the items that failed."""
    return Changed(count=await batch.retry(max_steps=body.max_steps if body else None))


@router.post("/{batch_id}/top-up")
async def top_up_batch(batch: NamedBatch, body: Amounts) -> BatchState:
    await batch.top_up(body.budget())
    return await get_batch(batch)
