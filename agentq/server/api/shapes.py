"""The bodies of requests and answers. The client checks the values, so that every door refuses the same things."""

import re
from typing import Annotated, Any, Literal

from fastapi import Header
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

from agentq.client.submission import Key, Note, Seconds
from agentq.client.views import Pending, RunInfo
from agentq.core import limits
from agentq.core.budget import Budget
from agentq.errors import InvalidInput
from agentq.store.schema import Status
from agentq.store.submitting import Busy


def _begins_with_date(value: Any) -> Any:
    """Pydantic would read a number that is no valid delay as a Unix time."""
    if not isinstance(value, str) or not re.match(r"[0-9]{4}-", value):
        raise ValueError("or give a time such as 2030-01-31T09:00:00Z")
    return value


IdempotencyKey = Annotated[
    str | None, Header(alias="Idempotency-Key", description="The same key gives the same run or batch.")
]
When = Annotated[
    Annotated[Seconds, Field(strict=True)] | Annotated[AwareDatetime, BeforeValidator(_begins_with_date)] | None,
    Field(union_mode="left_to_right", description="Seconds from now, or an RFC 3339 time with its offset."),
]
MaxSteps = Annotated[int, Field(ge=1, le=10**9, strict=True)]
Secrets = Annotated[
    dict[str, str] | None,
    Field(description="What the run's code reads as `ctx.secrets`. Never shown again, and deleted when the run ends."),
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Amounts(_Body):
    tokens: int | None = Field(None, gt=0, strict=True)
    usd: float | None = Field(None, gt=0, strict=True)

    def budget(self) -> Budget:
        return Budget(tokens=self.tokens, usd=self.usd)


class NewBudget(Amounts):
    when_spent: Literal["wait", "fail"] = "wait"

    def budget(self) -> Budget:
        return Budget(tokens=self.tokens, usd=self.usd, when_spent=self.when_spent)


class _Job(_Body):
    agent: str
    idempotency_key: Key | None = None
    tenant: Key | None = None
    metadata: Annotated[dict[Key, Note], Field(max_length=limits.METADATA_ENTRIES)] | None = None
    start_at: When = None
    deadline: When = None
    max_steps: MaxSteps | None = None
    budget: NewBudget | None = None
    webhook: str | None = None
    secrets: Secrets = None

    def options(self, header_key: str | None) -> dict[str, Any]:
        """The keywords of `submit` or `submit_many`."""
        options = {name: value for name, value in self if name not in ("agent", "input", "inputs")}
        if header_key is not None:
            # Headers arrive as Latin-1. Read as UTF-8, a key is the same key through every door.
            key = header_key.encode("latin-1").decode(errors="backslashreplace")
            if self.idempotency_key not in (None, key):
                raise InvalidInput("The header and the body give different keys. Send one.", "idempotency_key")
            options["idempotency_key"] = key
        return options | {"budget": self.budget and self.budget.budget()}


class NewRun(_Job):
    input: Any
    thread: Key | None = None
    if_busy: Busy | None = None


class NewBatch(_Job):
    inputs: list[Any] | dict[str, Any] = Field(description="A list, or an object whose names are the items' keys.")


class Control(_Body):
    by: str | None = Field(
        default=None, description="Who does this, for the record. An API key's name takes its place."
    )


class TopUp(Amounts, Control):
    pass


class Approval(Control):
    id: str
    arguments: dict[str, Any] | None = Field(None, description="To run the call with, in place of the model's.")


class Denial(Control):
    id: str
    reason: str = ""


class Answer(Control):
    id: str
    value: Any


class Resumption(Control):
    id: str | None = Field(
        default=None, description="One interrupt. Without it, a pause, or else all that are pending."
    )


class Retry(Control):
    max_steps: MaxSteps | None = None
    secrets: Secrets = None


class BatchRetry(Retry):
    codes: list[str] | None = Field(
        default=None, description="Only the items that failed with one of these error codes."
    )


class Fork(Control):
    step: str = Field(description="The `step` of a node_started event.")
    input: Any = Field(None, description="Another input for that node. Leave it out to keep the one it had.")
    model: str | None = Field(None, description="The name of another model of the same provider, to go on with.")
    secrets: Secrets = None


class RunState(RunInfo):
    output: Any = Field(description="Null until the run has succeeded.")
    pending: list[Pending]


class BatchState(BaseModel):
    id: str
    counts: dict[Status, int]


class Changed(BaseModel):
    count: int = Field(description="How many of its runs this changed.")
