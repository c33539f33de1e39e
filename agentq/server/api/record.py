"""What happened inside a run."""

import asyncio

from fastapi import APIRouter
from pydantic import Field

from agentq.client.model_calls import ModelCall
from agentq.client.run import AsyncRun
from agentq.client.steps import Step
from agentq.errors import NotFound
from agentq.llm.model import ModelRequest
from agentq.server.api.route import Route
from agentq.server.permissions import needs
from agentq.server.services import NamedRun

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["runs"])


class WholeModelCall(ModelCall):
    sent: ModelRequest | None = Field(serialization_alias="request", description="Null if version 0.1 made the call.")


@router.get("/steps")
@needs("read")
async def run_steps(run: NamedRun) -> list[Step]:
    """Its node visits and tool calls, each with all of its attempts."""
    return await run.steps()


@router.get("/model-calls")
@needs("read")
async def run_model_calls(run: NamedRun) -> list[ModelCall]:
    """Each with its reply and usage. Every request repeats the conversation, so they are read one at a time."""
    return await run.model_calls()


@router.get("/model-calls/{number}")
@needs("read")
async def run_model_call(run: NamedRun, number: int) -> WholeModelCall:
    """One call, with its request as it was sent."""
    return await whole_call(run, await run.model_calls(), number)


async def whole_call(run: AsyncRun[object], calls: list[ModelCall], number: int) -> WholeModelCall:
    if not 1 <= number <= len(calls):
        raise NotFound(f"The run {run.id} has no model call {number}. It has made {len(calls):,}.")
    call = calls[number - 1]
    return await asyncio.to_thread(lambda: WholeModelCall(**dict(call), sent=call.request))
