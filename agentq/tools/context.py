"""What a tool can know of the call that it serves."""

from typing import Protocol

from agentq.core.codec import Json
from agentq.core.run_context import RunContext, RunFacts
from agentq.errors import ToolError


class RunningCall(Protocol):
    """One attempt at one tool call. `engine/calls.py` provides it."""

    @property
    def attempt_number(self) -> int: ...
    @property
    def idempotency_key(self) -> str: ...
    @property
    def abandoned(self) -> bool: ...

    def report_progress(self, text: str) -> None: ...

    def run_child(self, agent: str, input: Json) -> Json:
        """A child run's `output`, or its `error`."""


class ToolContext(RunContext):
    """What a tool knows of its call and its run. A tool gets it through a parameter of this type.

    @tool
    def charge(ctx: ToolContext, cents: int) -> str:
        return ctx.dependency(Bank).charge(ctx.tenant, cents, key=ctx.idempotency_key)
    """

    def __init__(self, run: RunFacts, node: str, call_id: str, call: RunningCall) -> None:
        super().__init__(run, node)
        self._call = call
        self.call_id = call_id
        """The model's id for the call. Unlike `idempotency_key`, it may recur."""
        self.attempt = call.attempt_number
        """1 at first, and one more after each retry or lost worker."""
        self.idempotency_key = call.idempotency_key
        """The same in every attempt of this call. Pass it to services that take one."""

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted. A long tool should check it, and return."""
        return self._call.abandoned

    def progress(self, message: str) -> None:
        """Adds a `tool_progress` event for whoever follows the run. The model does not see it."""
        self._call.report_progress(message.encode(errors="replace").decode())


def run_agent(ctx: ToolContext, name: str, input: Json) -> Json:
    """Runs another agent as a child run. The tool's step waits for it on no worker."""
    outcome = ctx._call.run_child(name, input)
    if error := outcome.get("error"):
        raise ToolError(f"The agent {name!r} did not finish: {error['message']}")
    return outcome["output"]
