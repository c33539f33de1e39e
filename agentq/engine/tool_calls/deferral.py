"""A tool call whose work ends elsewhere. Its own step waits, and is entered again without running the tool's body."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from agentq.core import limits
from agentq.core.codec import Json, digest
from agentq.core.signals import Signal, WaitCode
from agentq.engine.attempt import Attempt
from agentq.errors import ConfigError, ToolError
from agentq.llm.messages import ToolCall
from agentq.store import callbacks, scripts
from agentq.store.records import millis
from agentq.tools.context import ReturnAddress, TaskCall


class Deferred(Signal):
    """Leaves the tool's body."""


class Waiting(Signal):
    """The step now waits, and that is committed."""


@dataclass(frozen=True)
class Outcome:
    result: Json = None
    error: str | None = None

    def value(self) -> Json:
        if self.error is not None:
            raise ToolError(self.error)
        return self.result


def call_of(input: Json) -> ToolCall:
    """The call in a tool step's input."""
    return ToolCall.model_validate(input["call"] | ({"name": input["deferring"]} if "deferring" in input else {}))


class Deferral:
    """The `Deferrable` of a tool's context."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._claim = claim = attempt.claim
        self.tool = call_of(claim.input).name
        self.has_token = "deferring" in claim.input
        self.is_past_body = claim.step.deferral is not None or claim.step.has_outcome
        """An earlier attempt has deferred the call, or its outcome has come."""
        self.note: str = claim.input.get("note", "")
        """What the model is to be told besides the result."""
        self._token: str | None = None
        self._wait: scripts.Wait | None = None
        self._in_body = False
        self._opening = threading.Lock()

    @property
    def was_asked(self) -> bool:
        return self.is_past_body or self._wait is not None

    def run_body(self, body: Callable[[], Any], note: str) -> Any:
        """Gives what the body returns. A deferral stands even if the body catches it, or it is wrapped in a group."""
        self.note, self._in_body = note, True
        try:
            return body()
        except BaseException:
            if self._wait is None:
                raise
        finally:
            self._in_body = False

    def token(self) -> str:
        with self._opening:
            if self._token is None:
                self._check_in_body("callback_token")
                self._token = self._open()
            return self._token

    def return_address(self) -> ReturnAddress:
        run, settings = self._claim.run, self._attempt.store.settings
        # No setting can name the private Redis of a local run, and its password ends with this process.
        private_url = settings.redis_url if self._attempt.runtime.is_local else None
        task_id = str(uuid.UUID(digest("task", run.id, run.created, self._claim.step.id, size=16)))
        return ReturnAddress(self.token(), settings.namespace, private_url, task_id)

    def call_task(self, call: TaskCall) -> object:
        return self._attempt.runtime.outbound.call_task(call, self.return_address)

    def defer(self, timeout: float | None, code: WaitCode, reason: str) -> NoReturn:
        self._check_in_body("defer()")
        if timeout is None and not self.has_token:
            raise ConfigError("Nothing could ever end this wait. Hand out ctx.callback_token before ctx.defer().")
        self.token()
        seconds = limits.SECONDS if timeout is None else limits.for_a_timer(timeout)
        self._wait = self._wait or scripts.Wait(timeout=millis(seconds), code=code, reason=reason)
        raise Deferred

    def outcome(self) -> Outcome:
        """Raises `Waiting` if there is none yet."""
        attempt, earlier = self._attempt, self._claim.step.deferral
        found = attempt.commit(lambda progress: callbacks.defer(attempt.committer, progress, self._wait))
        if found.state == "waiting":
            raise Waiting
        if (outcome := attempt.store.unpack(self._claim.run.space, [found.document])[0]) is not None:
            return Outcome(**outcome)
        awaited = self._wait["reason"] if self._wait else earlier and earlier.reason
        return Outcome(
            error=f"The call timed out while it waited for {awaited}. Whether it took effect is unknown, and it may "
            "still be under way: check before you repeat it."
        )

    def _open(self) -> str:
        attempt = self._attempt
        # Earlier versions would run the body again. They know no tool of this name, so they leave the step to others.
        renamed = self._claim.input["call"] | {"name": f"{self.tool} (deferring)"}
        input = {"call": renamed, "deferring": self.tool, "note": self.note}
        token = attempt.commit(lambda progress: callbacks.open(attempt.committer, progress, input))
        self.has_token = True
        return token.text

    def _check_in_body(self, name: str) -> None:
        if not self._in_body:
            raise ConfigError(f"ctx.{name} is for the tool's own function, not for a hook or a test of the call.")
