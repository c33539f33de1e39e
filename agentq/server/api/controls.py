"""Steering a run. Each control answers with the run as it then stands."""

import sys

from fastapi import APIRouter, Response

from agentq.core import allowance
from agentq.server.api.route import Route
from agentq.server.api.shapes import Amounts, Answer, Approval, Denial, Fork, Resumption, Retry, RunState
from agentq.server.api.states import Created, Standing
from agentq.server.services import NamedRun

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["controls"])


@router.post("/approve", response_model=RunState)
async def approve(run: NamedRun, body: Approval) -> Response:
    """Lets a tool call run."""
    await run.approve(body.id, body.arguments)
    return Standing(run)


@router.post("/deny", response_model=RunState)
async def deny(run: NamedRun, body: Denial) -> Response:
    """The call does not run, and the model is given the reason."""
    await run.deny(body.id, body.reason)
    return Standing(run)


@router.post("/answer", response_model=RunState)
async def answer(run: NamedRun, body: Answer) -> Response:
    """Answers a question with a value that fits its schema."""
    await run.answer(body.id, body.value)
    return Standing(run)


@router.post("/resume", response_model=RunState)
async def resume(run: NamedRun, body: Resumption | None = None) -> Response:
    """Goes on past an interrupt."""
    # It reads the pending items again for each interrupt, and must not be stopped part of the way through.
    await run.pending()
    with allowance.limited(sys.maxsize):
        await run.resume(body.id if body else None)
    return Standing(run)


@router.post("/cancel", response_model=RunState)
async def cancel(run: NamedRun) -> Response:
    """Ends it and its child runs. A run that had ended already keeps its status."""
    await run.cancel()
    return Standing(run)


@router.post("/retry", response_model=RunState)
async def retry(run: NamedRun, body: Retry | None = None) -> Response:
    """Takes a failed run up again at the step that failed."""
    await run.retry(**dict(body or Retry()))
    return Standing(run)


@router.post("/top-up", response_model=RunState)
async def top_up(run: NamedRun, body: Amounts) -> Response:
    """Adds to the budget that it runs under."""
    await run.top_up(body.budget())
    return Standing(run)


@router.post("/fork", status_code=201, response_model=RunState)
async def fork(run: NamedRun, body: Fork) -> Response:
    """Starts a new run at one of this run's steps."""
    input = body.input if "input" in body.model_fields_set else ...
    return Created(await run.fork(body.step, input=input, secrets=body.secrets))
