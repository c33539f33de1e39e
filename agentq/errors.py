"""The errors that callers can catch. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

if TYPE_CHECKING:
    from agentq.client.run import Run


class AgentqError(Exception):
    """The base of every error that agentq raises."""


class ConfigError(AgentqError):
    """A setting, an agent, a tool or a graph is defined wrongly."""


class Unavailable(AgentqError):
    """Redis, or another service that agentq needs, cannot be reached."""


class NotFound(AgentqError):
    """No such agent, run, batch, thread or pending item."""


class Conflict(AgentqError):
    """The request does not fit the present state of a run or thread."""


class InvalidInput(AgentqError, ValueError):
    """A value was refused. `field` is the dotted path to it."""

    def __init__(self, message: str, field: str = "input") -> None:
        super().__init__(message)
        self.field = field


class TooLarge(InvalidInput):
    """A value is past a size limit."""


class Unstorable(InvalidInput):
    """A value would not come back from storage as it is. `field` is empty where the whole value is at fault."""


class RunFailed(AgentqError):
    """A run ended in failure. `code` is stable. Raise it in a node to fail the run with a code of your own."""

    def __init__(self, message: str, code: str = "node_failed") -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message


class RunCancelled(AgentqError):
    """A run was cancelled before it gave an output."""


class RunWaiting(AgentqError):
    """`invoke` reached a point where the run waits for a person. Answer through `run`, then call `run.result()`."""

    def __init__(self, message: str, run: "Run[Any]") -> None:
        super().__init__(message)
        self.run = run


class ToolError(AgentqError):
    """Raise it in a tool to give the model this text as the call's error. It is never retried."""


class ModelError(RunFailed):
    """A model call failed. A transient failure is tried again later, without holding a worker."""

    request_id: str | None = None
    """The provider's id for a request that it refused or broke off, which its support asks for."""

    def __init__(
        self, message: str, code: str = "model_error", *, transient: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message, code)
        self.transient = transient
        """Whether the call is worth another try."""
        self.retry_after = retry_after
        """The seconds that the provider asked to wait, if it did."""


def choices(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, and all of them."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Known: {', '.join(names) or 'none'}."


def to_install(extra: str) -> str:
    """The end of a message about a missing extra."""
    return f"Add it with: pip install 'agentq-celery[{extra}]'."


def describe(error: BaseException) -> str:
    """One line about an error, with no traceback, that can always be encoded."""
    if isinstance(error, ValidationError):
        problems = ((".".join(map(str, item["loc"])), item["msg"]) for item in error.errors()[:10])
        text = "; ".join(f"{field}: {problem}" if field else problem for field, problem in problems)
    elif isinstance(error, AgentqError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {text_of(error)}"
    return encodable(text[:4000])


def encodable(text: str) -> str:
    """The text with a `?` for each lone surrogate, which neither JSON nor Redis takes."""
    return text.encode(errors="replace").decode()


def text_of(error: BaseException) -> str:
    """`str(error)`, which never raises."""
    try:
        return str(error)
    except Exception:
        return "(its __str__ failed)"
