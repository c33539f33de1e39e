"""Every error as an RFC 9457 problem document."""

from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from agentq.client.callers import Forbidden
from agentq.errors import AgentqError, Conflict, InvalidInput, NotFound, TooLarge, Unavailable, describe
from agentq.files.blobs import Unusable
from agentq.server.memory import Overloaded, TooHeavy

MEDIA_TYPE = "application/problem+json"
HANDLED = (AgentqError, HTTPException, RequestValidationError, Exception)

_STATUSES = {
    TooLarge: 413,
    InvalidInput: 422,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Unavailable: 503,
    Overloaded: 503,
    TooHeavy: 507,
    Unusable: 501,
}
# Python's own names for these depend on its version.
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content"}
_MEANINGS = {
    401: "The key is missing, wrong or revoked.",
    403: "The key's role or tenant does not allow it, or a browser sent it from another site.",
    404: "No such agent, run, batch, thread, file or pending item, or it is another tenant's.",
    408: "The body stopped arriving.",
    409: "It does not fit the present state of the run or thread.",
    413: "The body or the input is too large.",
    415: "The body is not declared as JSON.",
    422: "A value was refused. `field` names it.",
    501: "The server has no `files_url`, or may not use it.",
    503: "Redis or `files_url` is away, or the server is full. Try again.",
    507: "The answer would not fit in the server's memory.",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = Field(None, description="The dotted path to the value that was refused.")

    def response(self) -> Response:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(self.status)
        return Response(self.model_dump_json(exclude_none=True), self.status, headers, MEDIA_TYPE)


class Refusal(AgentqError):
    """An error that has been made a problem already."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.problem = problem


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for status, meaning in _MEANINGS.items()
}


def of(error: Exception) -> Problem:
    if isinstance(error, Refusal):
        return error.problem
    if isinstance(error, HTTPException):
        if error.detail == HTTPStatus.NOT_FOUND.phrase:  # The router's own, for a path that it does not know.
            return make(404, "Nothing is at this path. The viewer is at /, and /openapi.json lists the routes.")
        return make(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        found = [(_field(item["loc"]), item["msg"].removeprefix("Value error, ")) for item in error.errors()[:10]]
        if found == [("body", "Field required")]:
            return make(422, "This route needs a JSON body. /openapi.json gives its fields.", "body")
        return make(422, "; ".join(f"{field}: {text.rstrip('.')}" for field, text in found) + ".", found[0][0])
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return make(status, describe(error), getattr(error, "field", None))
    return make(500, "The server met an error that it did not expect. Its log has the details.")


def make(status: int, detail: str, field: str | None = None) -> Problem:
    return Problem(title=_TITLES.get(status, HTTPStatus(status).phrase), status=status, detail=detail, field=field)


def _field(location: tuple[str | int, ...]) -> str:
    """Without `body` or `query` before it, or pydantic's names for the members of a union."""
    parts = [str(part)[:100] for part in location[1:] or location]
    return parts[0] if parts[0] in ("start_at", "deadline", "inputs") else ".".join(parts)
