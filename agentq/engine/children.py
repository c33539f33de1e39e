"""The steps that a dispatcher or a suspending step starts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentq.context.scope import Cursor, Options
from agentq.core import limits, masking
from agentq.core.run_context import RunContext
from agentq.engine import contexts, long_results
from agentq.engine.runtime import Runtime
from agentq.errors import RunFailed
from agentq.graph.blueprint import Blueprint
from agentq.graph.kinds import FunctionNode
from agentq.llm.messages import ToolCall
from agentq.store.records import Child, millis
from agentq.store.schema import Priority, Question, RunRecord, StepKind, StepRecord, limit


def node(runtime: Runtime, agent: Blueprint, function: FunctionNode[Any, Any], cursor: Cursor) -> Child:
    step = _step(
        "node",
        cursor.node,
        name=f"{agent.name}.{cursor.node.replace('/', '.')}",
        queue=runtime.queue(function.queue or agent.name),
        timeout=_duration(function.timeout or runtime.settings.step_timeout_seconds),
    )
    return Child(step, cursor.for_lua())


def tools(
    runtime: Runtime, agent: Blueprint, run: RunRecord, path: str, options: Options, calls: Sequence[ToolCall]
) -> list[Child]:
    check_fan_out(len(calls), "tool calls")
    offered = agent.enabled_tools(RunContext(contexts.facts(agent, run), path), options.tools, own=True)
    children = []
    for call in calls:
        tool = offered.get(call.name)
        input: dict[str, Any] = {"call": call} if tool else {"call": call, "offered": list(offered)}
        if tool is None and call.name == long_results.READER and runtime.settings.files_url:
            most = runtime.settings.tool_result_characters
            tool, input = long_results.reader(most), {"call": call, "reads_on": most}
        timeout = tool.timeout if tool and not tool._task else None  # A task's is for its outcome, not for sending it.
        step = _step(
            "tool",
            path,
            # A name that the model made up stays out of task names and metric labels.
            name=f"tool.{tool.name}" if tool else "tool.unknown",
            queue=runtime.queue((tool and tool.queue) or agent.name),
            timeout=_duration(timeout or runtime.settings.step_timeout_seconds),
            caps={limit("tool", tool.name): tool.concurrency} if tool and tool.concurrency else {},
        )
        children.append(Child(step, input, call=call))
    return children


def branch(runtime: Runtime, agent: str, cursor: Cursor) -> Child:
    return Child(_step("dispatch", cursor.node, name=f"{agent}.dispatch", queue=runtime.queue(agent)), cursor.for_lua())


def sleep(path: str, seconds: float) -> Child:
    return Child(_step("sleep", path, timeout=_duration(seconds)))


def ask(path: str, question: Question, timeout: float | None) -> Child:
    question.name = masking.text(question.name)
    return Child(_step("ask", path, timeout=None if timeout is None else _duration(timeout)), question=question)


def run(path: str, **fields: Any) -> Child:
    return Child(_step("run", path), **fields)


def check_fan_out(count: int, what: str) -> None:
    if count > limits.FAN_OUT:
        raise RunFailed(f"{count:,} {what} at once is past the limit of {limits.FAN_OUT:,}.", "fan_out_too_large")


def _step(kind: StepKind, path: str, **fields: Any) -> StepRecord:
    """Whoever starts it gives it its id and its slot."""
    return StepRecord(id="", kind=kind, priority=Priority.STARTED, node=path, **fields)


def _duration(seconds: float) -> int:
    return millis(limits.for_a_timer(seconds))
