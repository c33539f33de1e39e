"""What the viewer's buttons do. The guard has already refused any post that another site made."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from agentq.core.budget import Budget
from agentq.errors import InvalidInput
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute, Handler, parse
from agentq.server.services import NamedRun
from agentq.server.viewer.rendering import see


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


@router.post("/runs/{run_id}/approve")
@needs("approve")
async def approve(run: NamedRun, id: Text) -> Response:
    await run.approve(id, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/edit")
@needs("approve")
async def approve_edited(run: NamedRun, id: Text, arguments: Text) -> Response:
    if not isinstance(edited := parse(arguments.encode(), "arguments"), dict):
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
async def answer(run: NamedRun, id: Text, text: Text = "", document: Text = "") -> Response:
    await run.answer(id, parse(document.encode(), "value") if document else text.replace("\r\n", "\n"), by=BY)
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
async def retry(run: NamedRun, max_steps: Annotated[int | None, Form()] = None) -> Response:
    await run.retry(max_steps=max_steps, by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/restart")
@needs("admin")
async def restart(run: NamedRun) -> Response:
    await run.restart(by=BY)
    return see(f"/runs/{run.id}")


@router.post("/runs/{run_id}/top-up")
@needs("admin")
async def top_up(
    run: NamedRun, tokens: Annotated[int | None, Form()] = None, usd: Annotated[float | None, Form()] = None
) -> Response:
    await run.top_up(Budget(tokens=tokens, usd=usd), by=BY)
    return see(f"/runs/{run.id}")
