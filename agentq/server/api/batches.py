"""Many runs, submitted together."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic_core import to_json

from agentq.client.batch import AsyncBatch
from agentq.client.batch_views import BatchInfo, BatchPage
from agentq.client.result_reader import ResultReader
from agentq.core import allowance
from agentq.errors import Unavailable
from agentq.server.api.following import RESPONSES, Source, message, respond
from agentq.server.api.route import Route
from agentq.server.api.shapes import BatchRetry, BatchState, Changed, Control, IdempotencyKey, NewBatch, RunState, TopUp
from agentq.server.api.states import StateResponse
from agentq.server.api.uploads import TAKES_FILES, Uploaded
from agentq.server.connections import be_patient
from agentq.server.permissions import needs
from agentq.server.services import Given
from agentq.store import runs
from agentq.store.store import Store

router = APIRouter(prefix="/batches", route_class=Route, tags=["batches"])

# Every item's record is built before the first is stored, with an index for each entry of the metadata.
_ITEM_BYTES, _ENTRY_BYTES = 5200, 100
# A text with a character of four bytes is kept at four bytes to a letter, as it was sent and as it was checked.
_EMOJI, _WIDE_COPIES = b"\xf0", 8
_SEEN_BYTES = 130
# Metadata can make each batch of a list large.
_MOST_LISTED, _LIST_COPIES = 100, 4
# This stream cannot be resumed, and its reader may work long on the results that it has.
_READER_SECONDS = 3600


async def _batch(given: Given, batch_id: str) -> AsyncBatch[Any]:
    return await given.client.batch(batch_id)


NamedBatch = Annotated[AsyncBatch[Any], Depends(_batch)]


@router.post("", status_code=201, openapi_extra=TAKES_FILES)
@needs("submit")
async def submit_batch(
    given: Given, job: NewBatch, files: Uploaded, response: Response, key: IdempotencyKey = None
) -> BatchInfo:
    """Every input is checked before any is submitted."""
    allowance.charge(_weight(job))
    batch = await given.client.submit_many(job.agent, job.inputs, **job.options(key), **files)
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return await get_batch(batch)


@router.get("")
@needs("read")
async def list_batches(
    given: Given,
    agent: str | None = None,
    tenant: str | None = None,
    limit: Annotated[int, Query(ge=1, le=_MOST_LISTED)] = 50,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> BatchPage:
    """The batches of this agent and tenant, newest first."""
    found = await given.client.batches(agent=agent, tenant=tenant, limit=limit, after=after)
    allowance.charge(_LIST_COPIES * len(to_json(found)))
    return found


@router.get("/{batch_id}")
@needs("read")
async def get_batch(batch: NamedBatch) -> BatchInfo:
    """Its counts by status, its cost so far and its budget."""
    return await batch.info()


@router.get("/{batch_id}/errors")
@needs("read")
async def batch_errors(batch: NamedBatch) -> dict[str, int]:
    """How many of its items have failed with each error code."""
    return await batch.errors()


@router.get("/{batch_id}/run", response_model=RunState)
@needs("read")
async def get_batch_item(batch: NamedBatch, key: str) -> Response:
    """The run of the item with this key."""
    return StateResponse(await batch.run(key))


@router.get("/{batch_id}/results", response_class=Response, responses=RESPONSES)
@needs("read")
async def batch_results(given: Given, request: Request, batch_id: str) -> Response:
    """A `result` for each item as it ends, from the first on, and then `end` with the counts."""
    with suppress(Unavailable):  # In an outage, a stream waits.
        await given.client.batch(batch_id)
    be_patient(request.scope, _READER_SECONDS)
    return respond(given, _Results(given.store, batch_id))


@router.post("/{batch_id}/cancel")
@needs("control")
async def cancel_batch(batch: NamedBatch, body: Control | None = None) -> Changed:
    """Cancels the items that have not ended."""
    return Changed(count=await batch.cancel(**dict(body or Control())))


@router.post("/{batch_id}/retry")
@needs("control")
async def retry_batch(batch: NamedBatch, body: BatchRetry | None = None) -> Changed:
    """Retries the items that failed."""
    return Changed(count=await batch.retry(**dict(body or BatchRetry())))


@router.post("/{batch_id}/top-up")
@needs("admin")
async def top_up_batch(batch: NamedBatch, body: TopUp) -> BatchInfo:
    await batch.top_up(body.budget(), by=body.by)
    return await get_batch(batch)


def _weight(job: NewBatch) -> int:
    """What submitting it takes, beyond what any body of its size does."""
    items = map(to_json, job.inputs.values() if isinstance(job.inputs, dict) else job.inputs)
    records = len(job.inputs) * (_ITEM_BYTES + _ENTRY_BYTES * len(job.metadata or ()))
    return records + _WIDE_COPIES * sum(len(item) for item in items if _EMOJI in item)


class _Results(Source):
    def __init__(self, store: Store, batch_id: str) -> None:
        self._reader = ResultReader(store, batch_id, lambda run: runs.document(store, run, "output"))
        self._id = batch_id
        self.channel = self._reader.channel

    def read(self, count: int) -> list[bytes]:
        reader = self._reader
        messages = [message("result", result) for result in reader.read(count)]
        self.caught_up, self.done, self.remembered = reader.caught_up, reader.done, _SEEN_BYTES * len(reader.seen)
        if self.done:
            messages.append(message("end", BatchState(id=self._id, counts=reader.counts)))
        return messages
