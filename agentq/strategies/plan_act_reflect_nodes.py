"""The ready nodes of plan-act-reflect."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agentq import Context, Message, Tool, ToolRegistry
from agentq.nodes import Compression
from agentq.strategies.compressing import on_overflow
from agentq.strategies.plan_act_reflect_state import AgentState, open_calls

_GO_ON = "Go on. Call the tools that you need next, or give your final answer."
_CONCLUDE = "No more tools can be used. Give your final answer from what you have, and say what is still uncertain."
_REFLECT = "Reflect on these results. What do they establish, what is still missing, and what should be done next?"


class ToolNode:
    """ACT: runs the calls of the last message, each as a task, and appends their results as one message.

    Args:
        tools: The tools that it runs. PLAN is offered those of every tool node.
        parallel: False runs the calls one after another.
    """

    def __init__(self, tools: Iterable[Any], *, parallel: bool = True) -> None:
        self.tools = ToolRegistry(tools)
        self.parallel = parallel

    def _run(self, ctx: Context, state: AgentState) -> None:
        if not open_calls(state):
            return
        # PLAN is offered the tools of every tool node. This one runs only its own.
        offered, own = ctx.llm.tools, {tool.name for tool in self.tools}
        ctx.llm.tools = [tool for tool in offered if tool.name in own]
        results = ctx.environment.execute_tools(state.messages[-1].tool_calls, parallel=self.parallel)
        ctx.llm.tools = offered
        ctx.llm.append(Message.tool(results))
        state.calls_made += len(results)


def all_tools(nodes: Sequence[ToolNode]) -> ToolRegistry:
    """Tool nodes may share a tool. Two different tools with one name are refused, since the model sees only names."""
    if len(nodes) == 1:
        return nodes[0].tools
    distinct: list[Tool[..., Any]] = []
    for tool in (tool for node in nodes for tool in node.tools.declared.values()):
        if (tool.name, tool.function) not in [(other.name, other.function) for other in distinct]:
            distinct.append(tool)
    return ToolRegistry([*distinct, _Listed(nodes)])


@dataclass(frozen=True)
class _Listed:
    """The tools that are known only once a worker asks, such as an MCP server's."""

    nodes: Sequence[ToolNode]

    def list_tools(self) -> list[Tool[..., Any]]:
        listed = (tool for node in self.nodes for tool in node.tools if tool.name not in node.tools.declared)
        return list({tool.name: tool for tool in listed}.values())


@dataclass(frozen=True)
class ModelPlan:
    prompt: str
    must_stop: Callable[[AgentState], bool] = lambda state: False
    compression: Compression | None = None

    def __call__(self, ctx: Context, state: AgentState) -> AgentState:
        compress = on_overflow(self.compression, ctx)
        if not self.must_stop(state):
            awaits_reply = state.messages and state.messages[-1].role != "assistant"
            reply = ctx.llm.call(None if awaits_reply else self.prompt, on_overflow=compress)
            if not (reply.tool_calls and self.must_stop(state)):
                return state
        ctx.llm.call(_CONCLUDE, tools="forbidden", on_overflow=compress)
        return state


def model_plan(prompt: str = _GO_ON) -> Callable[[Context, AgentState], AgentState]:
    """PLAN: the model calls tools or answers. It is sent `prompt` after each reflection."""
    return ModelPlan(prompt)


class Reflection(BaseModel):
    model_config = ConfigDict(defer_build=True)

    note: str
    confidence: float = Field(ge=0, le=1, description="How sure you are that you can now give a complete answer.")


@dataclass(frozen=True)
class ModelReflect:
    prompt: str
    compression: Compression | None = None

    def __call__(self, ctx: Context, state: AgentState) -> AgentState:
        reflection = ctx.llm.call(self.prompt, output=Reflection, on_overflow=on_overflow(self.compression, ctx))
        state.confidence = reflection.confidence
        return state


def model_reflect(prompt: str = _REFLECT) -> Callable[[Context, AgentState], AgentState]:
    """REFLECT: with no tools and out of the text stream, the model notes where it stands and sets `confidence`."""
    return ModelReflect(prompt)
