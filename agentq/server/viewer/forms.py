"""What the viewer's buttons do. The guard has already refused any post that another site made."""

import asyncio
from collections import Counter
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response

from agentq.client.run import AsyncRun
from agentq.client.views import Pending
from agentq.core.budget import Budget
from agentq.errors import Conflict, InvalidInput
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute, Handler, parse
from agentq.server.services import Given, NamedRun
from agentq.server.viewer import budgets, fields
from agentq.server.viewer.rendering import as_json, see
from agentq.store import runs


class FormRoute(BoundedRoute):
    async def respond(self, request: Request, body: bytes, handle: Handler) -> Response:
        if not body:
            return await handle(request)
        async with request.form() as form:
            for name, uses in Counter(name for name, _ in form.multi_items()).items():
                if uses > 1:
                    raise InvalidInput(f"The form has the field {name[:100]!r} twice. Send it once.", name[:100])
            return await handle(request)


router = APIRouter(route_class=FormRoute, include_in_schema=False)

Text = Annotated[str, Form()]
BY = "the viewer"
"""For whoever has signed in with no key. A key's own name takes its place."""


async def _more(tokens: Annotated[int | None, Form()] = None, usd: Annotated[float | None, Form()] = None) -> Budget:
    if tokens is None and usd is None:
        raise InvalidInput("Say how much to add.", "budget")
    return Budget(tokens=tokens, usd=usd)


More = Annotated[Budget, Depends(_more)]


@router.post("/runs/{run_id}/approve")
@router.post("/runs/{run_id}/edit")  # For a page that was loaded from version 0.1.
@needs("approve")
async def approve(request: Request, run: NamedRun, id: Text) -> Response:
    # Read from the form itself, since FastAPI takes an editor that was emptied for one that was not sent.
    text, edited = (await _texts(request)).get("arguments"), None
    if text is not None and text.replace("\r\n", "\n") != as_json((await _pending(run, id)).arguments):
        edited = parse(text.encode(), "The text of the arguments")
        if not isinstance(edited, dict):
            raise InvalidInput("The arguments must be a JSON object.", "arguments")
    await run.approve(id, edited, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/deny")
@needs("approve")
async def deny(run: NamedRun, id: Text, reason: Text = "") -> Response:
    await run.deny(id, reason, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/answer")
@needs("approve")
async def answer(request: Request, run: NamedRun, id: Text, document: Text = "") -> Response:
    if document:  # The button of one choice.
        value = parse(document.encode(), "value")
    else:
        value = fields.answer(fields.of((await _pending(run, id)).schema), await _texts(request))
    await run.answer(id, value, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/pause")
@needs("control")
async def pause(run: NamedRun) -> Response:
    await run.pause(by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/unpause")
@needs("control")
async def unpause(run: NamedRun) -> Response:
    if (await run.info()).paused:  # A second click must not take the run past an interrupt.
        await run.resume(by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/resume")
@needs("approve")
async def resume(run: NamedRun, id: Text) -> Response:
    await run.resume(id, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/cancel")
@needs("control")
async def cancel(run: NamedRun) -> Response:
    await run.cancel(by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/retry")
@needs("control")
async def retry(run: NamedRun, max_steps: Annotated[int | None, Form()] = None, seen: Text = "") -> Response:
    check_unchanged(seen, (await run.info()).ended_at, "This run has been retried")
    await run.retry(max_steps=max_steps, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/restart")
@needs("admin")
async def restart(run: NamedRun, seen: Text = "") -> Response:
    check_unchanged(seen, " ".join((await run.info()).held), "What is held has changed")
    await run.restart(by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/top-up")
@needs("admin")
async def top_up(given: Given, run: NamedRun, budget: Text, more: More, seen: Text = "") -> Response:
    record = await asyncio.to_thread(runs.load, given.store, run.id)
    for row in await asyncio.to_thread(budgets.of_run, given.store, record):
        if row.id == budget:
            check_unchanged(seen, row.seen, "This budget has been topped up")
            await asyncio.to_thread(budgets.top_up, given.client, row, more, run.id, BY)
            return see(f"/runs/{run.id}")
    raise Conflict("The run is no longer under this budget, so nothing was added.")


def check_unchanged(seen: str, now: object, change: str) -> None:
    """A form says what its page showed, so that one which is sent twice, or from an old page, does nothing."""
    if seen and seen != str(now):
        raise Conflict(f"{change} since the page showed it, so nothing was done. Look at it again.")


async def _pending(run: AsyncRun[Any], id: str) -> Pending:
    for item in await run.pending():
        if item.id == id:
            return item
    raise Conflict("This is no longer pending, so nothing was done: it was answered, it timed out, or its run ended.")


async def _texts(request: Request) -> dict[str, str]:
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}
