"""The failures that the strict server can be told to have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentq.llm.messages import Usage
from agentq.testing.api_rules import Json

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(eq=False)
class Fault(Exception):
    """A failure of one request. Pass it to `MessagesServer.inject`, or script it as an answer.

    `status` answers with that HTTP error. The other kinds start a 200: `error_event` sends an error of that status's
    type after `text`, `early_end` just ends, `disconnect` drops the connection, `hang` sends no more, `html` and
    `bad_json` send what they say. `usage` is what such a reply reports at its start. `paths` names the blocks at fault,
    as in `Fault(400, error_code="media_download_failed", paths=["messages.0.content.1"])`.
    """

    status: int = 529
    kind: Literal["status", "error_event", "early_end", "disconnect", "hang", "html", "bad_json"] = "status"
    text: str = ""
    retry_after: float | None = None
    error_code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    message: str = "An injected failure."
    paths: Sequence[str] = ()
    usage: Usage = field(default_factory=Usage)


def error_body(fault: Fault, request_id: str) -> Json:
    paths = {"paths": list(fault.paths)} if fault.paths else {}
    details = {"details": {"error_code": fault.error_code} | paths} if fault.error_code else {}
    error = {"type": _ERROR_TYPES.get(fault.status, "api_error"), "message": fault.message} | details
    return {"type": "error", "error": error, "request_id": request_id}
