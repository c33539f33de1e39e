"""What a tool can know of the call that it serves."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NoReturn, Protocol

from agentq.core.callback_tokens import masked
from agentq.core.codec import Json
from agentq.core.limits import check_duration
from agentq.core.run_context import RunContext, RunFacts
from agentq.core.signals import WaitCode
from agentq.errors import ToolError, encodable
from agentq.files.handles import Files
from agentq.tools.child_runs import ChildRuns, StartsRuns


class RunningCall(Protocol):
    """One attempt at one tool call. `engine/calls.py` provides it."""

    @property
    def attempt_number(self) -> int: ...
    @property
    def idempotency_key(self) -> str: ...
    @property
    def abandoned(self) -> bool: ...
    @property
    def in_main_line(self) -> bool: ...
    @property
    def child_runs(self) -> ChildRuns: ...

    def open_files(self) -> Files: ...
    def report_progress(self, text: str) -> None: ...

    def run_child(self, agent: str, input: Json) -> Json:
        """A child run's `output`, or its `error`."""


@dataclass(frozen=True, repr=False)
class ReturnAddress:
    """What a Celery task needs so that its outcome reaches the call that sent it."""

    token: str
    namespace: str
    private_url: str | None
    """The Redis of a local run. Any other is named by the settings of the task's workers."""
    task_id: str


@dataclass(frozen=True)
class TaskCall:
    """One call of a Celery task of the user's own project."""

    task: Any
    app: Any
    """The task's app when the tool was defined. A shared task belongs to whichever app is current."""
    args: list[object]
    kwargs: dict[str, object]
    given: dict[int | str, Json]
    """The model's JSON for each argument that it gave, by position or name."""


SENT = object()
"""What a call gives once its task is on its way."""


class Deferrable(Protocol):
    """How a call's work can end elsewhere. `engine/tool_calls/deferral.py` provides it."""

    @property
    def tool(self) -> str: ...

    def token(self) -> str: ...
    def return_address(self) -> ReturnAddress: ...
    def call_task(self, call: TaskCall) -> object:
        """Gives `SENT`, or the task's result if its app runs tasks eagerly."""

    def defer(self, timeout: float | None, code: WaitCode, reason: str) -> NoReturn: ...


class ToolContext(RunContext, StartsRuns):
    """What a tool knows of its call and its run. A tool gets it through a parameter of this type.

    ```python
    @tool
    def charge(ctx: ToolContext, cents: int) -> str:
        return ctx.dependency(Bank).charge(ctx.tenant, cents, key=ctx.idempotency_key)
    ```
    """

    def __init__(self, run: RunFacts, node: str, call_id: str, call: RunningCall, deferral: Deferrable) -> None:
        super().__init__(run, node)
        self._call = call
        self._child_runs = call.child_runs
        self._deferral = deferral
        self.call_id = call_id
        """The model's id for the call. Unlike `idempotency_key`, it may recur."""
        self.attempt = call.attempt_number
        """1 at first, and one more after each retry or lost worker."""
        self.idempotency_key = call.idempotency_key
        """The same in every attempt of this call. Pass it to services that take one."""

    @cached_property
    def files(self) -> Files:
        """The files that the run shares with its whole tree, on any worker: `read`, `write`, `list` and `attach`."""
        return self._call.open_files()

    @property
    def cancelled(self) -> bool:
        """True once the result is no longer wanted. A long tool should check it, and return."""
        return self._call.abandoned

    def progress(self, message: str) -> None:
        """Adds a `tool_progress` event for whoever follows the run. The model does not see it."""
        self._call.report_progress(masked(encodable(str(message))))

    @property
    def callback_token(self) -> str:
        """A secret with which any service can end this call, by `client.complete` or `POST /v1/callbacks/{token}`.

        It works from the moment that it is read, and is the same in every attempt. Hand it out, then call `defer`.
        """
        return self._deferral.token()

    def defer(self, timeout: float | timedelta | None = None) -> NoReturn:
        """Leaves the tool, whose call then waits on no worker for someone to complete it with its `callback_token`.

        It never returns, and the tool's function is not run again. It leaves by an exception, so call it after any
        `with` block that must commit.

            farm.start(scene, callback=ctx.callback_token)
            ctx.defer(timeout=3600)

        Args:
            timeout: Seconds after which the model is told that the outcome is unknown. By default, there is no limit.
        """
        seconds = None if timeout is None else check_duration(timeout, "The timeout of ctx.defer")
        self._deferral.defer(seconds, "callback", f"the callback of the tool {self._deferral.tool}")


def run_agent(ctx: ToolContext, name: str, input: Json) -> Json:
    """Runs another agent as a child run. The tool's step waits for it on no worker."""
    outcome = ctx._call.run_child(name, input)
    if error := outcome.get("error"):
        raise ToolError(f"The agent {name!r} did not finish: {error['message']}")
    return outcome["output"]
