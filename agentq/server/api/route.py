"""What every API route does before its own work: reads strict JSON, and takes on the caller's trace."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from agentq.core import limits, telemetry, textfile
from agentq.errors import InvalidInput


def parse(text: bytes | str, field: str) -> Any:
    """Unlike the standard parser, this one stops early in deep nesting, and takes neither NaN nor half a character."""
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            problem = f"is nested more than {limits.JSON_DEPTH} levels deep. Flatten it."
        else:
            problem = f"is not valid JSON: {error}."
        raise InvalidInput(f"{field} {problem}", field) from None


def _text(body: bytes) -> str:
    """A body is often a file that curl passes on as an editor saved it."""
    try:
        return textfile.decode(body, "body")
    except InvalidInput as error:
        raise InvalidInput(str(error), "body") from None


class _Parsed(Request):
    document: Any = None

    async def json(self) -> Any:
        return self.document


class Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def prepared(given: Request) -> Response:
            request = _Parsed(given.scope, given.receive)
            try:
                body = await request.body() if self.body_field else b""
            except ClientDisconnect:
                raise HTTPException(400, "The connection closed before the body was complete.") from None
            if body:
                if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                    raise HTTPException(415, "Send the body as JSON, with `Content-Type: application/json`.")
                request.document = parse(_text(body), "body")
            with telemetry.continuing(request.headers):
                return await handle(request)

        return prepared
