"""Submitting, finding and reading runs."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sse_starlette.sse import AppStatus

from agentq.client.run import AsyncRun
from agentq.client.views import AgentInfo, Page, Pending
from agentq.errors import AgentqError, InvalidInput, NotFound, Unavailable, choices
from agentq.llm.messages import Message
from agentq.server.api.route import Route
from agentq.server.api.shapes import IdempotencyKey, NewRun, RunState
from agentq.server.services import Given, NamedRun
from agentq.store.records import Status

router = APIRouter(route_class=Route, tags=["runs"])

Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the run to end before answering.")]


async def state(run: AsyncRun[Any]) -> RunState:
    info = await run.info()
    output = await run.result(0) if info.status is Status.SUCCEEDED else None
    return RunState(**dict(info), output=output, pending=[] if info.status.ended else await run.pending())


async def created(run: AsyncRun[Any], response: Response, wait: float = 0) -> RunState:
    response.headers["Location"] = f"/v1/runs/{run.id}"
    await _wait(run, wait)
    try:
        return await state(run)
    except Unavailable as error:
        raise Unavailable(f"The run {run.id} is stored, but cannot be read now. {error}") from None


def pairs(metadata: list[str]) -> dict[str, str]:
    for item in metadata:
        if "=" not in item:
            raise InvalidInput(f"Write the metadata filter {item[:100]!r} as name=value.", "metadata")
    return dict(item.split("=", 1) for item in metadata)


@router.post("/runs", status_code=201)
async def submit(given: Given, job: NewRun, response: Response, key: IdempotencyKey = None, wait: Wait = 0) -> RunState:
    """When this answers, the run is stored."""
    return await created(await given.client.submit(job.agent, job.input, **job.options(key)), response, wait)


@router.get("/runs")
async def list_runs(
    given: Given,
    agent: str | None = None,
    status: Status | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    metadata: Annotated[list[str] | None, Query(description="`name=value`. It may be repeated.")] = None,
    batch: str | None = None,
    parent: str | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Page:
    """The runs that match every filter, newest first."""
    return await given.client.runs(
        agent=agent,
        status=status,
        tenant=tenant,
        thread=thread,
        metadata=pairs(metadata or []),
        batch=batch,
        parent=parent,
        limit=limit,
        after=after,
    )


@router.get("/runs/{run_id}")
async def get_run(run: NamedRun, wait: Wait = 0) -> RunState:
    await _wait(run, wait)
    return await state(run)


@router.get("/runs/{run_id}/history")
async def run_history(run: NamedRun) -> list[Message]:
    return await run.history()


@router.get("/runs/{run_id}/pending")
async def pending(run: NamedRun) -> list[Pending]:
    """What it, or a child run, waits for a person to do."""
    return await run.pending()


@router.get("/runs/{run_id}/export")
async def export_run(run: NamedRun) -> dict[str, Any]:
    """All that is stored of it."""
    return await run.export()


@router.delete("/runs/{run_id}", status_code=204)
async def delete_run(run: NamedRun) -> None:
    """Removes an ended run and its child runs."""
    await run.delete()


@router.get("/agents")
async def list_agents(given: Given) -> list[AgentInfo]:
    """Every agent that a worker has published, with the schemas of its input and output."""
    return await given.client.agents()


@router.get("/agents/{name}")
async def get_agent(given: Given, name: str) -> AgentInfo:
    agents = {agent.name: agent for agent in await given.client.agents()}
    if name not in agents:
        raise NotFound(f"No agent is named {name[:100]!r}. {choices(name[:100], agents)}")
    return agents[name]


async def _wait(run: AsyncRun[Any], seconds: float) -> None:
    """Ends early when the server is told to stop, so that the caller still learns the run's id."""
    if not seconds:
        return

    async def ending() -> None:
        with suppress(AgentqError, TimeoutError):
            await run.result(seconds)

    task = asyncio.create_task(ending())
    try:
        while not task.done() and not AppStatus.should_exit:
            await asyncio.wait([task], timeout=0.5)
    finally:
        task.cancel()
