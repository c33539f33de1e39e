"""Whether an MCP call that failed has run. The SDK gives most HTTP failures as one error, so this reads the answer."""

from contextvars import ContextVar

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import PARSE_ERROR

from agentq.core import retry_after
from agentq.core.signals import RECHECK_SECONDS
from agentq.errors import ToolError

answers: ContextVar[list[httpx2.Response]] = ContextVar("answers")
"""The HTTP answers to one call. The SDK sends a request in its caller's context."""

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_NEW_SESSION_SECONDS = 0.2


class Unsent(ConnectionError):
    """The call did not run, and may be sent again after `delay`."""

    def __init__(self, cause: str, delay: float = RECHECK_SECONDS, reconnect: bool = True) -> None:
        super().__init__(cause)
        self.delay = delay
        self.reconnect = reconnect


class Unanswered(ConnectionError):
    """The call may have run."""


async def note_answer(response: httpx2.Response) -> None:
    if response.request.method == "POST" and (noted := answers.get(None)) is not None:
        noted.append(response)
        if response.status_code == 400:
            await response.aread()


def judge(error: MCPError, answer: httpx2.Response | None) -> Unsent | Unanswered | ToolError:
    # After an answer has begun, the connection that was refused is one that tried to resume its stream.
    if isinstance(error.__cause__, _NEVER_SENT) and (answer is None or answer.is_redirect):
        return Unsent("it does not take connections")
    if isinstance(error, ConnectionClosedError):
        return Unanswered("the connection was lost")
    if answer is None:  # Over stdio.
        return ToolError(str(error))
    status, delay = answer.status_code, retry_after.seconds(answer.headers.get("retry-after", ""))
    if isinstance(error, SessionNotFoundError) or _refuses_session(answer):
        return Unsent("it no longer knows the session", _NEW_SESSION_SECONDS)
    # A proxy may also answer 503 when the server fails in mid-call, but then it names no time to come back.
    if status in (408, 429) or (status == 503 and delay is not None):
        return Unsent(f"it answered {status}", delay or RECHECK_SECONDS, reconnect=False)
    if status >= 500:
        return Unanswered(f"it answered {status}: {error}")
    if status >= 300:
        return ToolError(f"The MCP server refused the call with the status {status}, and did not run it: {error}")
    is_mcp = answer.headers.get("content-type", "").lower().startswith(("application/json", "text/event-stream"))
    if status == 202 or not is_mcp or error.code == PARSE_ERROR or str(error).startswith("SSE stream failed"):
        return Unanswered("its answer could not be read")
    return ToolError(str(error))


def _refuses_session(answer: httpx2.Response) -> bool:
    """Many servers answer 400 where the protocol asks for 404."""
    return answer.status_code == 400 and "mcp-session-id" in answer.request.headers and "session" in answer.text.lower()
