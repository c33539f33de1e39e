"""REVIEW: a person sees the calls that PLAN chose, before ACT runs them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agentq import Context, Message, ToolCall, ToolResult
from agentq.strategies.plan_act_reflect_state import AgentState
from agentq.strategies.reviewing import sent_back

_REPLACED = "Not run: a person edited the plan. Their calls follow."


class PlannedCall(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str
    arguments: dict[str, Any] = {}


class PlannedRound(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    text: str = ""
    calls: list[PlannedCall] = Field(min_length=1)


def review_calls(ctx: Context, state: AgentState) -> None:
    """PLAN's message is answered and never rewritten, since a provider may have signed it."""
    last = state.messages[-1]
    calls = [PlannedCall(name=item.name, arguments=item.arguments) for item in last.tool_calls]
    review = ctx.review("plan", PlannedRound(text=last.text, calls=calls))
    if review.approved and not review.edited:
        return
    why = _REPLACED if review.approved else sent_back(review.reason)
    results = [ToolResult(call_id=item.id, name=item.name, text=why, is_error=True) for item in last.tool_calls]
    ctx.llm.append(Message.tool(results))
    if review.approved:
        edited = [ToolCall(name=item.name, arguments=item.arguments) for item in review.value.calls]
        ctx.llm.append(Message.assistant(review.value.text, edited))
