"""Steering a run. Each control answers with the run as it then stands."""

import sys

from fastapi import APIRouter, Response

from agentq.core import allowance
from agentq.server.api.route import Route
from agentq.server.api.shapes import Answer, Approval, Control, Denial, Fork, Resumption, Retry, RunState, TopUp
from agentq.server.api.states import CreatedResponse, StateResponse
from agentq.server.permissions import needs
from agentq.server.services import NamedRun

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["controls"])


@router.post("/approve", response_model=RunState)
@needs("approve")
async def approve(run: NamedRun, body: Approval) -> Response:
    """Lets a tool call run."""
    await run.approve(body.id, body.arguments, by=body.by)
    return StateResponse(run)


@router.post("/deny", response_model=RunState)
@needs("approve")
async def deny(run: NamedRun, body: Denial) -> Response:
    """The call does not run, and the model is given the reason."""
    await run.deny(body.id, body.reason, by=body.by)
    return StateResponse(run)


@router.post("/answer", response_model=RunState)
@needs("approve")
async def answer(run: NamedRun, body: Answer) -> Response:
    """Answers a question with a value that fits its schema."""
    await run.answer(body.id, body.value, by=body.by)
    return StateResponse(run)


@router.post("/pause", response_model=RunState)
@needs("control")
async def pause(run: NamedRun, body: Control | None = None) -> Response:
    """Stops it and its child runs from starting steps, until it is resumed."""
    await run.pause(**dict(body or Control()))
    return StateResponse(run)


@router.post("/resume", response_model=RunState)
@needs("approve", "control")
async def resume(run: NamedRun, body: Resumption | None = None) -> Response:
    """Goes on after a pause, or past an interrupt."""
    # It reads the pending items again for each interrupt, and must not be stopped part of the way through.
    await run.pending()
    with allowance.limited(sys.maxsize):
        await run.resume(**dict(body or Resumption()))
    return StateResponse(run)


@router.post("/cancel", response_model=RunState)
@needs("control")
async def cancel(run: NamedRun, body: Control | None = None) -> Response:
    """Ends it and its child runs. A run that had ended already keeps its status."""
    await run.cancel(**dict(body or Control()))
    return StateResponse(run)


@router.post("/retry", response_model=RunState)
@needs("control")
async def retry(run: NamedRun, body: Retry | None = None) -> Response:
    """Takes a failed run up again at the step that failed."""
    await run.retry(**dict(body or Retry()))
    return StateResponse(run)


@router.post("/restart", response_model=RunState)
@needs("admin")
async def restart(run: NamedRun, body: Control | None = None) -> Response:
    """Starts its `held` nodes again on the code that is deployed. Their recorded calls are made again."""
    await run.restart(**dict(body or Control()))
    return StateResponse(run)


@router.post("/top-up", response_model=RunState)
@needs("admin")
async def top_up(run: NamedRun, body: TopUp) -> Response:
    """Adds to the budget that it runs under."""
    await run.top_up(body.budget(), by=body.by)
    return StateResponse(run)


@router.post("/fork", status_code=201, response_model=RunState)
@needs("submit")
async def fork(run: NamedRun, body: Fork) -> Response:
    """Starts a new run at one of this run's steps."""
    input = body.input if "input" in body.model_fields_set else ...
    return CreatedResponse(await run.fork(body.step, input=input, model=body.model, secrets=body.secrets, by=body.by))
