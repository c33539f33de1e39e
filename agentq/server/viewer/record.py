"""The pages of a run's steps, and of one model call."""

import asyncio

from fastapi import APIRouter, Request, Response

from agentq.client.model_calls import ModelCall
from agentq.engine.tool_calls.approval import edited_arguments
from agentq.server.api.record import whole_call
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import NamedRun
from agentq.server.viewer import verdicts
from agentq.server.viewer.rendering import page

router = APIRouter(prefix="/runs/{run_id}", route_class=BoundedRoute, include_in_schema=False)

_PAGE = 200


@router.get("/steps")
@needs("read")
async def steps_page(request: Request, run: NamedRun, start: int = 0) -> Response:
    info, steps, calls = await run.info(), await run.steps(), await run.model_calls()
    start = min(max(start, 0), len(steps))
    by_step: dict[str, list[ModelCall]] = {step.id: [] for step in steps[start : start + _PAGE]}
    for call in calls:
        by_step.get(call.step, []).append(call)
    values = {"steps": steps[start : start + _PAGE], "calls": by_step, "start": start, "total": len(steps)}
    denied = verdicts.Denials([event async for event in run.events(follow=False)]).steps
    values |= {"denied": denied, "edited": {step.id for step in steps if step.result and edited_arguments(step.result)}}
    return await asyncio.to_thread(page, request, "steps.html", run=info, size=_PAGE, **values)


@router.get("/model-calls/{number}")
@needs("read")
async def model_call_page(request: Request, run: NamedRun, number: int, start: int | None = None) -> Response:
    info, calls = await run.info(), await run.model_calls()
    call = await whole_call(run, calls, number)
    messages = call.sent.messages if call.sent else ()
    start = max(len(messages) - _PAGE, 0) if start is None else min(max(start, 0), len(messages))
    values = {"call": call, "total": len(calls), "messages": messages[start : start + _PAGE], "start": start}
    return await asyncio.to_thread(page, request, "model_call.html", run=info, size=_PAGE, **values)
