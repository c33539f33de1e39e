"""The events of a run, in the order they were committed. Tell them apart by `type` or by class."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentq.llm.messages import Usage

__all__ = [
    "Answered", "Asked", "EdgeTaken", "Event", "ModelFinished", "ModelStarted", "NodeFinished", "NodeStarted",
    "ProblemReported", "RunEnded", "RunRetried", "RunStarted", "StepRetried", "StepWaiting", "SubgraphFinished",
    "SubgraphStarted", "TextDelta", "TextDiscarded", "TextPartial", "ToolFinished", "ToolProgress", "ToolStarted",
]  # fmt: skip


class _Event(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    run_id: str
    cursor: str
    """Pass it as `after` to go on from here."""
    time: datetime
    node: str
    """The node's path, such as `research/ask`. Empty for the run as a whole."""
    step: str
    """One visit to a node, or one tool call."""
    attempt: int


class RunStarted(_Event):
    type: Literal["run_started"] = "run_started"


class RunEnded(_Event):
    type: Literal["run_ended"] = "run_ended"
    status: Literal["succeeded", "failed", "cancelled"]
    code: str | None = None
    message: str | None = None


class RunRetried(_Event):
    type: Literal["run_retried"] = "run_retried"


class NodeStarted(_Event):
    type: Literal["node_started"] = "node_started"
    worker: str


class NodeFinished(_Event):
    type: Literal["node_finished"] = "node_finished"
    seconds: float | None = None
    worker: str = ""
    """Both are of the task that ended it. A node whose tasks are its tool calls has neither."""


class SubgraphStarted(_Event):
    type: Literal["subgraph_started"] = "subgraph_started"


class SubgraphFinished(_Event):
    type: Literal["subgraph_finished"] = "subgraph_finished"


class EdgeTaken(_Event):
    type: Literal["edge_taken"] = "edge_taken"
    target: str


class ModelStarted(_Event):
    type: Literal["model_started"] = "model_started"
    model: str
    worker: str


class ModelFinished(_Event):
    type: Literal["model_finished"] = "model_finished"
    model: str
    stop_reason: str
    usage: Usage
    seconds: float


class TextDelta(_Event):
    type: Literal["text_delta"] = "text_delta"
    text: str


class TextDiscarded(_Event):
    """Drop this step's text since its last `ModelFinished`: the call will be made again."""

    type: Literal["text_discarded"] = "text_discarded"


class TextPartial(_Event):
    """This step's text since its last `ModelFinished` was cut short by the end of the run."""

    type: Literal["text_partial"] = "text_partial"


class ToolStarted(_Event):
    type: Literal["tool_started"] = "tool_started"
    tool: str
    call_id: str
    arguments: dict[str, Any]
    worker: str


class ToolProgress(_Event):
    type: Literal["tool_progress"] = "tool_progress"
    message: str


class ToolFinished(_Event):
    type: Literal["tool_finished"] = "tool_finished"
    tool: str
    call_id: str
    is_error: bool
    seconds: float
    worker: str


class StepRetried(_Event):
    """An attempt failed or lost its worker. The next one starts after `delay` seconds."""

    type: Literal["step_retried"] = "step_retried"
    reason: str
    delay: float = 0
    code: str | None = None
    """`retry`, `worker_lost`, `overdue` or `handed_back`. None in an event that an earlier version wrote."""


class StepWaiting(_Event):
    """A step waits, on no worker, for a timer, a limit, a child run or code that fits it."""

    type: Literal["step_waiting"] = "step_waiting"
    reason: str
    code: str | None = None
    """What it waits for, such as `sleep` or `budget`. None in an event that an earlier version wrote."""


class Asked(_Event):
    """The run needs a person. `run.pending()` has the item with this id."""

    type: Literal["asked"] = "asked"
    id: str
    kind: Literal["approval", "question", "interrupt"]
    name: str


class Answered(_Event):
    type: Literal["answered"] = "answered"
    id: str
    timed_out: bool = False


class ProblemReported(_Event):
    type: Literal["problem_reported"] = "problem_reported"
    message: str


Event = Annotated[
    RunStarted | RunEnded | RunRetried | NodeStarted | NodeFinished | SubgraphStarted | SubgraphFinished | EdgeTaken
    | ModelStarted | ModelFinished | TextDelta | TextDiscarded | TextPartial | ToolStarted | ToolProgress
    | ToolFinished | StepRetried | StepWaiting | Asked | Answered | ProblemReported,
    Field(discriminator="type"),
]  # fmt: skip
