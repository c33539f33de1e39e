"""Submitting, finding and reading runs."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from agentq.client.views import AgentInfo, Page, Pending, RunSummary
from agentq.core import allowance
from agentq.errors import InvalidInput, NotFound, choices
from agentq.llm.messages import Message
from agentq.server.api.accounts import When
from agentq.server.api.route import Route
from agentq.server.api.shapes import IdempotencyKey, NewRun, RunState
from agentq.server.api.states import CreatedResponse, StateResponse
from agentq.server.api.uploads import TAKES_FILES, Uploaded
from agentq.server.permissions import needs
from agentq.server.services import Given, NamedRun
from agentq.store.schema import Status
from agentq.store.waiting import WAITS

router = APIRouter(route_class=Route, tags=["runs"])

_LIST_PART, _LIST_COPIES = 100, 6
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for the run to end before answering.")]


def pairs(metadata: list[str]) -> dict[str, str]:
    for item in metadata:
        if "=" not in item:
            raise InvalidInput(f"Write the metadata filter {item[:100]!r} as name=value.", "metadata")
    return dict(item.split("=", 1) for item in metadata)


@router.post("/runs", status_code=201, response_model=RunState, openapi_extra=TAKES_FILES)
@needs("submit")
async def submit(given: Given, job: NewRun, files: Uploaded, key: IdempotencyKey = None, wait: Wait = 0) -> Response:
    """When this answers, the run is stored."""
    return CreatedResponse(await given.client.submit(job.agent, job.input, **job.options(key), **files), wait)


@router.get("/runs")
@needs("read")
async def list_runs(
    given: Given,
    agent: str | None = None,
    status: Status | None = None,
    tenant: str | None = None,
    thread: str | None = None,
    metadata: Annotated[list[str] | None, Query(description="`name=value`. It may be repeated.")] = None,
    batch: str | None = None,
    parent: str | None = None,
    since: When = None,
    until: When = None,
    waiting_for: Annotated[str | None, Query(description=f"One of {', '.join(WAITS)}.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Page:
    """The runs that match every filter, newest first. `since` and `until` are about when they were created."""
    filters = {"agent": agent, "status": status, "tenant": tenant, "thread": thread, "batch": batch, "parent": parent}
    chosen: dict[str, Any] = filters | {"metadata": pairs(metadata or [])}
    chosen |= {"since": since, "until": until, "waiting_for": waiting_for}
    found: list[RunSummary] = []
    while True:  # In parts, since a run's metadata can make it anything from small to large.
        part = await given.client.runs(**chosen, limit=min(limit - len(found), _LIST_PART), after=after)
        allowance.charge(_LIST_COPIES * len(to_json(part)))
        found, after = found + part.runs, part.next
        if after is None or len(found) == limit:
            return Page(runs=found, next=after)


@router.get("/runs/{run_id}", response_model=RunState)
@needs("read")
async def get_run(run: NamedRun, wait: Wait = 0) -> Response:
    """Where it stands, with its output and what it waits for."""
    return StateResponse(run, wait)


@router.get("/runs/{run_id}/history")
@needs("read")
async def run_history(run: NamedRun) -> list[Message]:
    """Its messages, with its thread's earlier turns."""
    return await run.history()


@router.get("/runs/{run_id}/pending")
@needs("read")
async def pending(run: NamedRun) -> list[Pending]:
    """What it, or a child run, waits for a person to do."""
    return await run.pending()


@router.get("/runs/{run_id}/export")
@needs("read")
async def export_run(run: NamedRun) -> dict[str, Any]:
    """All that is stored of it."""
    return await run.export()


@router.delete("/runs/{run_id}", status_code=204)
@needs("admin")
async def delete_run(run: NamedRun, by: str | None = None) -> None:
    """Removes an ended run and its child runs."""
    await run.delete(by=by)


@router.get("/agents")
@needs("read")
async def list_agents(given: Given) -> list[AgentInfo]:
    """Every agent that a worker has published, with the schemas of its input and output."""
    return await given.client.agents()


@router.get("/agents/{name}")
@needs("read")
async def get_agent(given: Given, name: str) -> AgentInfo:
    agents = {agent.name: agent for agent in await given.client.agents()}
    if name not in agents:
        raise NotFound(f"No agent is named {name[:100]!r}. {choices(name[:100], agents)}")
    return agents[name]
