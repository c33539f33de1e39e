"""The events of a run, in the order they were committed. Tell them apart by `type` or by class."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agentq.llm.messages import Message, Usage

__all__ = [
    "Answered", "Asked", "EdgeTaken", "Event", "HandedOff", "ModelFinished", "ModelStarted", "NodeFinished",
    "NodeRestarted", "NodeStarted", "ProblemReported", "ReasoningDelta", "ReplyKept", "RunEnded", "RunPaused",
    "RunResumed", "RunRetried", "RunStarted", "Steered", "StepRetried", "StepWaiting", "SubgraphFinished",
    "SubgraphStarted", "TextDelta", "TextDiscarded", "TextPartial", "ToolCalled", "ToolFinished", "ToolProgress",
    "ToolStarted", "ToppedUp",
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
    """Which attempt at the step it is from."""


class RunStarted(_Event):
    """The run's first step has begun."""

    type: Literal["run_started"] = "run_started"
    agent: str | None = None
    """None, like the two below, in an event that an earlier version wrote."""
    parent: str | None = None
    """For a child run, the run that started it."""
    parent_step: str | None = None
    """Where in that run: the `step` of the tool call or node that started it, then a dot and a number."""


class RunEnded(_Event):
    """The run has ended. Unless it is retried, this is its last event."""

    type: Literal["run_ended"] = "run_ended"
    status: Literal["succeeded", "failed", "cancelled"]
    code: str | None = None
    """Why it did not succeed, for programs. `message` says so for people."""
    message: str | None = None
    by: str | None = None
    """Who cancelled it."""


class RunRetried(_Event):
    """A failed run was taken up again by `run.retry()`."""

    type: Literal["run_retried"] = "run_retried"
    by: str | None = None


class RunPaused(_Event):
    """After `run.pause()` no step starts. Those that are running may still finish."""

    type: Literal["run_paused"] = "run_paused"
    by: str | None = None


class RunResumed(_Event):
    """A paused run goes on, after `run.resume()`."""

    type: Literal["run_resumed"] = "run_resumed"
    by: str | None = None


class ToppedUp(_Event):
    """`run.top_up()` has added this much to a budget that the run is under."""

    type: Literal["topped_up"] = "topped_up"
    tokens: int | None = None
    usd: float | None = None
    by: str | None = None


class NodeStarted(_Event):
    """An attempt at the node has begun on `worker`."""

    type: Literal["node_started"] = "node_started"
    worker: str


class NodeFinished(_Event):
    """The node's output is stored, and the node will not run again for this visit."""

    type: Literal["node_finished"] = "node_finished"
    seconds: float | None = None
    worker: str = ""
    """Both are of the task that ended it. A node whose tasks are its tool calls has neither."""


class NodeRestarted(_Event):
    """This visit to a held node was dropped by `run.restart()`, with its recorded calls. A new visit follows."""

    type: Literal["node_restarted"] = "node_restarted"
    by: str | None = None


class ReplyKept(_Event):
    """A deploy reworded a prompt or a question that was already answered. The reply to the old wording stands."""

    type: Literal["reply_kept"] = "reply_kept"
    kind: Literal["model", "question", "run"]
    """`run` is a `ctx.run`, or a whole `ctx.map`."""
    call: int
    """Its place among the node's context calls, from 1."""


class SubgraphStarted(_Event):
    """The subgraph or branch at `node` was entered."""

    type: Literal["subgraph_started"] = "subgraph_started"


class SubgraphFinished(_Event):
    """The subgraph or branch at `node` was left."""

    type: Literal["subgraph_finished"] = "subgraph_finished"


class EdgeTaken(_Event):
    """An edge from `node` accepted its output, and leads to the node at the path `target`."""

    type: Literal["edge_taken"] = "edge_taken"
    target: str


class ModelStarted(_Event):
    """A model call has begun. Its text follows as `TextDelta` events."""

    type: Literal["model_started"] = "model_started"
    model: str
    provider: str | None = None
    """Such as `anthropic` or `openai`, if the model names one."""
    worker: str


class ModelFinished(_Event):
    """A model call's reply is whole and recorded."""

    type: Literal["model_finished"] = "model_finished"
    model: str
    provider: str | None = None
    """Such as `anthropic` or `openai`, if the model names one."""
    stop_reason: str
    usage: Usage
    seconds: float


class TextDelta(_Event):
    """More of a reply's text. Join the deltas of one `step`, since steps may run at once."""

    type: Literal["text_delta"] = "text_delta"
    text: str


class ReasoningDelta(_Event):
    """More of the model's thinking. It is joined, discarded and cut short as the text of its `step` is."""

    type: Literal["reasoning_delta"] = "reasoning_delta"
    text: str


class TextDiscarded(_Event):
    """Drop this step's text and reasoning since its last `ModelFinished`: the call will be made again."""

    type: Literal["text_discarded"] = "text_discarded"


class TextPartial(_Event):
    """This step's text since its last `ModelFinished` was cut short by the end of the run."""

    type: Literal["text_partial"] = "text_partial"


class ToolCalled(_Event):
    """A call is due. This comes once, before any approval or wait, and `ToolFinished` has the same `step`."""

    type: Literal["tool_called"] = "tool_called"
    tool: str
    call_id: str
    arguments: dict[str, Any]
    """As the model gave them."""


class ToolStarted(_Event):
    """A tool's function is about to run. A call that is invalid or denied has no such event."""

    type: Literal["tool_started"] = "tool_started"
    tool: str
    call_id: str
    arguments: dict[str, Any]
    """As the model gave them, after any hook and any edit by a person."""
    worker: str


class ToolProgress(_Event):
    """A tool called `ctx.progress(message)`."""

    type: Literal["tool_progress"] = "tool_progress"
    message: str


class ToolFinished(_Event):
    """A call has its result, which is in the run's history."""

    type: Literal["tool_finished"] = "tool_finished"
    tool: str
    call_id: str
    is_error: bool
    result: str | None = None
    """The text that the model is given. None in an event that an earlier version wrote."""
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
    """The tool, the question, or the interrupted node."""
    for_run: str | None = None
    for_step: str | None = None
    """The run that asks, which may be a child run, and its tool call or node. None from an earlier version."""


class Answered(_Event):
    """The wait that `Asked` announced under this id is over."""

    type: Literal["answered"] = "answered"
    id: str
    timed_out: bool = False
    decision: Literal["approved", "denied", "answered", "resumed"] | None = None
    """None after a time-out, and in an event that an earlier version wrote."""
    by: str | None = None


class Steered(_Event):
    """What was submitted with `if_busy="steer"` has joined the history, and the step's next model call has it."""

    type: Literal["steered"] = "steered"
    steer: str
    """The id that `submit` gave for it."""
    messages: list[Message]


class HandedOff(_Event):
    """The run goes on as the agent `to`, and the nodes of later events are that agent's."""

    type: Literal["handed_off"] = "handed_off"
    agent: str
    to: str


class ProblemReported(_Event):
    """Something went wrong, and the run went on: a node reported it, or a hook supplied a result."""

    type: Literal["problem_reported"] = "problem_reported"
    message: str


Event = Annotated[
    RunStarted | RunEnded | RunRetried | NodeStarted | NodeFinished | SubgraphStarted | SubgraphFinished | EdgeTaken
    | ModelStarted | ModelFinished | TextDelta | TextDiscarded | TextPartial | ToolStarted | ToolProgress
    | ToolFinished | StepRetried | StepWaiting | Asked | Answered | ProblemReported
    | NodeRestarted | ReplyKept
    | ReasoningDelta | ToolCalled | RunPaused | RunResumed | ToppedUp
    | Steered | HandedOff,
    Field(discriminator="type"),
]  # fmt: skip
"""Any event of a run. Tell them apart with `match`, or by `type`."""
