"""What every API route does before its own work: reads strict JSON, and takes on the caller's trace."""

from typing import Any

from fastapi import HTTPException, Request, Response
from python_multipart.multipart import parse_options_header

from agentq.core import telemetry, textfile
from agentq.errors import InvalidInput
from agentq.server.api import uploads
from agentq.server.routing import BoundedRoute, Handler, parse


class _Parsed(Request):
    document: Any = None

    async def json(self) -> Any:
        return self.document


class Route(BoundedRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        return uploads.accepting(handle) if self.openapi_extra == uploads.TAKES_FILES else handle

    async def respond(self, request: Request, body: bytes, handle: Handler) -> Response:
        parsed = _Parsed(request.scope, request.receive)
        if body:
            if parse_options_header(request.headers.get("content-type"))[0].lower() != b"application/json":
                raise HTTPException(415, "Send the body as JSON, with `Content-Type: application/json`.")
            parsed.document = parse(_as_utf8(body), "body")
        with telemetry.continuing(request.headers):
            return await handle(parsed)


def _as_utf8(body: bytes) -> bytes:
    """A body is often a file that curl passes on as an editor saved it."""
    try:
        return textfile.decode(body, "body").encode()
    except InvalidInput as error:
        raise InvalidInput(str(error), "body") from None
