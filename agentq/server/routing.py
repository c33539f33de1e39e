"""What every route of the API and the viewer does: takes its whole body, then works within the server's memory."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from typing import Any

import jiter
from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from agentq.core import allowance, limits
from agentq.errors import AgentqError, InvalidInput
from agentq.server import problems
from agentq.server.connections import STALL_SECONDS
from agentq.server.memory import CHUNK, MIB, SMALL, Memory, TooHeavy
from agentq.server.services import services_of

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# Room for the largest input with its letters escaped as \uXXXX, or for a batch.
BODY_BYTES = 4 * limits.INPUT_BYTES

# A submit copies a text some eight times on its way to Redis, and one emoji makes Python keep four bytes to a letter.
_BODY_COPIES = 30
# The parsed document, the checked one, and the sorted one that a fingerprint is made from.
_DOCUMENT_COPIES = 3
_LEAST = MIB // 4


def parse(document: bytes, field: str) -> Any:
    """Strict JSON: no repeated name in an object, no deep nesting, no NaN and no half of a character."""
    if len(document) > CHUNK and _begins_too_deep(document):
        document = document[:CHUNK]  # It may be too heavy as well, but the message about its depth says more.
    allowance.charge(_DOCUMENT_COPIES * (len(document) + allowance.of_values(document)))
    try:
        return jiter.from_json(document, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        said = str(error)
    if said.startswith("Detected duplicate key"):
        name, _, place = said.removeprefix("Detected duplicate key ").rpartition(" at ")
        problem = f"has the key {name[:300]} twice in one object, at {place}. Give each value a key of its own."
    elif said.startswith("recursion limit"):
        problem = f"is nested more than {limits.JSON_DEPTH} levels deep. Flatten it."
    else:
        problem = f"is not valid JSON: {said}."
    raise InvalidInput(f"{field} {problem}", field)


def _begins_too_deep(document: bytes) -> bool:
    try:
        jiter.from_json(document[:CHUNK])
    except ValueError as error:
        return str(error).startswith("recursion limit")
    return False


class BoundedRoute(APIRoute):
    """Its handler may be run again with more memory, so it reads all that it needs before it changes anything.

    A handler never waits for a run or a client, since it has memory reserved. It leaves that to its response.
    """

    async def respond(self, request: Request, body: bytes, handle: Handler) -> Response:
        """A subclass reads and checks the body here."""
        return await handle(request)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            memory = services_of(request).memory
            with memory.spool() as body:
                if self.body_field:
                    await receive(request, body.write)

                async def work() -> Response:
                    data = body.read()
                    return await self.respond(_again(request, data), data, handle)

                size = SMALL if request.method == "GET" else _LEAST + _BODY_COPIES * body.size
                try:
                    return await build(memory, work, size)
                except TooHeavy as error:
                    if not body.size:
                        raise
                    raise problems.Refusal(problems.make(413, str(error), "body")) from None

        return bounded


async def build(memory: Memory, work: Callable[[], Awaitable[Response]], size: int = SMALL) -> Response:
    """The response that `work` makes within the server's memory, in a form that takes next to none of it."""

    async def spooled() -> Response | problems.Refusal:
        try:
            response = await work()
        except (AgentqError, StarletteHTTPException, RequestValidationError) as error:
            if (problem := problems.of(error)).status == 500:
                raise
            # Its traceback refers to all that the work loaded, which must not outlive the reservation.
            return problems.Refusal(problem)
        return _Spooled(memory, response) if len(getattr(response, "body", b"")) > CHUNK else response

    outcome = await memory.run(spooled, size)
    if isinstance(outcome, problems.Refusal):
        raise outcome
    return outcome


async def receive(request: Request, write: Callable[[bytes], None]) -> None:
    chunks = request.stream()
    try:
        while True:
            async with asyncio.timeout(STALL_SECONDS):
                write(await anext(chunks))
    except StopAsyncIteration:
        pass
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the body was complete.") from None
    except TimeoutError:
        problem = f"No more of the body came for {STALL_SECONDS:g} s. Send the request again."
        raise HTTPException(408, problem, {"Connection": "close"}) from None


def _again(request: Request, body: bytes) -> Request:
    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)


class _Spooled(Response):
    def __init__(self, memory: Memory, response: Response) -> None:
        super().__init__(status_code=response.status_code)
        self.raw_headers = response.raw_headers
        with ExitStack() as stack:
            self._spool = stack.enter_context(memory.spool())
            self._spool.write(bytes(response.body))
            self._closing = stack.pop_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._closing:
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for chunk in self._spool.chunks():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
