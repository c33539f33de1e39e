"""What a tool can know of the call that it serves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agentq.context.base import RunContext
from agentq.errors import ToolError
from agentq.values import Json, digest

if TYPE_CHECKING:
    from agentq.blueprint import Blueprint
    from agentq.engine.journal import Journal


class ToolContext(RunContext):
    """A tool gets it through a parameter of this type."""

    def __init__(self, agent: Blueprint, journal: Journal, call_id: str) -> None:
        self._journal = journal
        claim = journal.attempt.claim
        super().__init__(agent, claim.run, claim.step.node)
        self.call_id = call_id
        self.attempt = claim.step.attempt
        self.idempotency_key = digest(claim.run.id, claim.run.created, claim.step.id, size=16)
        """The same in every attempt of this call. Pass it to services that take one."""

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted. A long tool should check it, and return."""
        return self._journal.attempt.abandoned

    def progress(self, message: str) -> None:
        self._journal.emit("tool_progress", message=message.encode(errors="replace").decode())


def run_agent(ctx: ToolContext, name: str, input: Json) -> Any:
    """Runs another agent as a child run. The tool's step waits for it on no worker."""
    outcome = ctx._journal.run_child(name, input)
    if error := outcome.get("error"):
        raise ToolError(f"The agent {name!r} did not finish: {error['message']}")
    return outcome["output"]
