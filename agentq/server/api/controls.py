"""Steering a run. Each control answers with the run as it then stands."""

from fastapi import APIRouter, Response

from agentq.server.api.route import Route
from agentq.server.api.runs import created, state
from agentq.server.api.shapes import Amounts, Answer, Approval, Denial, Fork, Resumption, Retry, RunState
from agentq.server.services import NamedRun

router = APIRouter(prefix="/runs/{run_id}", route_class=Route, tags=["controls"])


@router.post("/approve")
async def approve(run: NamedRun, body: Approval) -> RunState:
    """Lets a tool call run."""
    await run.approve(body.id, body.arguments)
    return await state(run)


@router.post("/deny")
async def deny(run: NamedRun, body: Denial) -> RunState:
    """The call does not run, and the model is given the reason."""
    await run.deny(body.id, body.reason)
    return await state(run)


@router.post("/answer")
async def answer(run: NamedRun, body: Answer) -> RunState:
    """Answers a question with a value that fits its schema."""
    await run.answer(body.id, body.value)
    return await state(run)


@router.post("/resume")
async def resume(run: NamedRun, body: Resumption | None = None) -> RunState:
    """Goes on past an interrupt."""
    await run.resume(body.id if body else None)
    return await state(run)


@router.post("/cancel")
async def cancel(run: NamedRun) -> RunState:
    """Ends it and its child runs. A run that had ended already keeps its status."""
    await run.cancel()
    return await state(run)


@router.post("/retry")
async def retry(run: NamedRun, body: Retry | None = None) -> RunState:
    """Takes a failed run up again at the step that failed."""
    await run.retry(max_steps=body.max_steps if body else None)
    return await state(run)


@router.post("/top-up")
async def top_up(run: NamedRun, body: Amounts) -> RunState:
    """Adds to the budget that it runs under."""
    await run.top_up(body.budget())
    return await state(run)


@router.post("/fork", status_code=201)
async def fork(run: NamedRun, body: Fork, response: Response) -> RunState:
    """Starts a new run at one of this run's steps."""
    return await created(
        await run.fork(body.step, input=body.input if "input" in body.model_fields_set else ...), response
    )
