"""Answers that give a run as it stands. They wait and read only once the request's own values are out of memory."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from fastapi import Request, Response
from sse_starlette.sse import AppStatus
from starlette.types import Receive, Scope, Send

from agentq.client.run import AsyncRun
from agentq.core.codec import Json
from agentq.errors import AgentqError, Unavailable
from agentq.server import problems
from agentq.server.api.following import OUTAGE_PAUSE, watching
from agentq.server.api.shapes import RunState
from agentq.server.routing import build
from agentq.server.services import Services, services_of
from agentq.store import runs
from agentq.store.schema import Status
from agentq.store.store import Store


async def _state(store: Store, run: AsyncRun[Any]) -> RunState:
    def read_output() -> Json:
        return runs.document(store, runs.load(store, run.id), "output")

    info = await run.info()
    output = await asyncio.to_thread(read_output) if info.status is Status.SUCCEEDED else None
    return RunState(**dict(info), output=output, pending=[] if info.status.ended else await run.pending())


class StateResponse(Response):
    """The run's state, once it has ended or `wait` seconds have passed."""

    def __init__(self, run: AsyncRun[Any], wait: float = 0) -> None:
        super().__init__()
        self._run = run
        self._wait = wait

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = services_of(Request(scope))
        if self._wait:
            with suppress(AgentqError):  # Reading the state meets it again.
                await self._until_ended(given)
        await (await self._answer(given))(scope, receive, send)

    async def _answer(self, given: Services) -> Response:
        async def read() -> Response:
            return Response((await _state(given.store, self._run)).model_dump_json(), media_type="application/json")

        return await build(given.memory, read)

    async def _until_ended(self, given: Services) -> None:
        """Ends early when the server is told to stop, so that the caller still learns the run's id."""
        give_up = time.monotonic() + self._wait
        with watching(given, given.store.key("has_ended", self._run.id)) as changed:
            must_look = True
            while (left := give_up - time.monotonic()) > 0 and not AppStatus.should_exit:
                if must_look or changed.is_set():
                    changed.clear()
                    must_look = True
                    with suppress(Unavailable):
                        if (await self._run.status()).ended:
                            return
                        must_look = False
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min(left, OUTAGE_PAUSE))


class CreatedResponse(StateResponse):
    """The same for a run that was just stored. An error names the run, so that it is not submitted twice."""

    async def _answer(self, given: Services) -> Response:
        try:
            response = await super()._answer(given)
        except AgentqError as error:
            problem = problems.of(error)
            problem.detail = f"The run {self._run.id} is stored, but cannot be read now. {problem.detail}"
            raise problems.Refusal(problem) from None
        response.status_code = 201
        response.headers["Location"] = f"/v1/runs/{self._run.id}"
        return response
