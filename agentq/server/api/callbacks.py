"""Completing a deferred tool call. Its caller is another service, so the callback token alone opens this route."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from agentq.server import credentials
from agentq.server.api.route import Route
from agentq.server.permissions import needs_no_key
from agentq.server.routing import Handler
from agentq.server.services import Given, services_of
from agentq.store import callbacks


class Outcome(BaseModel):
    model_config = ConfigDict(extra="forbid")

    result: Any = Field(None, description="The call's result. The model gets text as it is, and anything else as JSON.")
    error: str | None = Field(None, description="In place of a result: what the model is told went wrong.")
    by: str | None = Field(None, description="Who does this. It counts only from a caller that may use any name.")


class Completion(BaseModel):
    accepted: bool = Field(description="False if the call already had another outcome, which stands.")


class _TokenFirst(Route):
    """Anyone can reach it, so it reads a body only from someone who has a token."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            await asyncio.to_thread(callbacks.find, services_of(request).store, request.path_params["token"])
            return await handle(request)

        return checked


router = APIRouter(prefix="/callbacks", route_class=_TokenFirst, tags=["callbacks"])


@router.post("/{token}")
@needs_no_key
async def complete(request: Request, given: Given, token: str, body: Outcome) -> Completion:
    """Gives a deferred tool call its result or its error. It needs no API key, but records the name of one."""
    caller, _ = await given.lock.identify(given.store, credentials.bearer(request))
    client = given.acting_for(caller).client
    return Completion(accepted=await client.complete(token, body.result, error=body.error, by=body.by))
