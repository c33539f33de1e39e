"""A tool call's task. Whatever goes wrong becomes a result that the model sees."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from agentq.core.callables import completed
from agentq.core.callback_tokens import masked
from agentq.core.codec import Json
from agentq.core.signals import Misfit, NotRun
from agentq.engine import contexts, failures, files, handoffs, long_results, tracebacks
from agentq.engine.attempt import Attempt
from agentq.engine.calls import Calls
from agentq.engine.journal import Journal
from agentq.engine.playback import PlayedResult
from agentq.engine.summary import Summary
from agentq.engine.tool_calls.approval import Approval
from agentq.engine.tool_calls.deferral import Deferral, Waiting, call_of
from agentq.errors import ToolError, choices, describe, encodable
from agentq.graph.blueprint import Blueprint
from agentq.llm.messages import ToolCall, ToolResult
from agentq.llm.tool_input import unreadable_input
from agentq.settings import Settings
from agentq.store.schema import StepRecord
from agentq.tools import results, tasks
from agentq.tools.context import SENT, ToolContext
from agentq.tools.tool import AnyTool

log = logging.getLogger("agentq")

UNKNOWN_OUTCOME = (
    "The call was interrupted, and whether it took effect is unknown. It was not started again: "
    "check before you repeat it."
)


def run(attempt: Attempt, in_chord: bool) -> Summary:
    claim, settings, began = attempt.claim, attempt.store.settings, time.monotonic()
    agent = attempt.runtime.agent(claim.run.agent)
    call, tool, deferral = call_of(claim.input), fit(agent, claim.step, claim.input), Deferral(attempt)
    journal = Journal(attempt, agent.version)
    calls = Calls(agent, journal, claim.step.node, tool.function if tool else None)
    ctx = ToolContext(contexts.facts(agent, claim.run), claim.step.node, call.id, calls, deferral)
    approval, returned = Approval(journal, calls, tool, ctx) if tool else None, False

    def work() -> ToolResult | None:
        nonlocal returned
        if tool is None or approval is None:
            raise ToolError(f"There is no tool named {call.name!r} here. {choices(call.name, claim.input['offered'])}")
        value = journal.run(lambda: _use(journal, approval, deferral, agent, ctx, tool, call))
        if deferral.was_asked:
            return None
        returned = True
        return results.success(call, value)

    try:
        result = None
        if not deferral.is_past_body:
            failures.check_fit_to_run(attempt)
            result = attempt.supervise(work)
        result = result or results.success(call, deferral.outcome().value())
    except PlayedResult as played:
        recorded = played.result
        attempt.commit(lambda progress: attempt.committer.finish(progress, recorded, in_chord))
        return Summary("played back")
    except Waiting:
        return Summary("deferred")
    except Exception as error:
        if tool and not isinstance(error, ToolError):
            log.warning("The tool %r failed.", tool.name, exc_info=error)
            tracebacks.keep(attempt, error)
            if not returned:
                failures.retry_if_allowed(attempt, error, tool.retries or 0)
        problem = settings.redact(_text(error))
        if returned:
            problem = f"{results.UNREADABLE} {problem}"
        elif tool and tool.at_most_once and attempt.abandoned:
            problem = f"{problem} {UNKNOWN_OUTCOME}"
        result = _guarded(settings, call, "on_tool_error", partial(_rescued, agent, ctx, call, error, problem))
    if deferral.has_token:  # A service's answer often repeats the request.
        result = result.model_copy(update={"text": masked(result.text)})
    result = _guarded(settings, call, "after_tool", partial(_after_hooks, agent, ctx, call, result))
    if note := (approval and approval.note) or deferral.note:  # Added last, so that no hook's replacement can drop it.
        result = result.model_copy(update={"note": note})
    result = long_results.shortened(attempt, files.pinned(attempt, result))
    seconds = round(time.monotonic() - began, 3)
    attempt.emit(
        "tool_finished",
        {name: part for name, part in result if part and name not in ("type", "call_id", "name", "text", "is_error")},
        tool=call.name,
        call_id=call.id,
        is_error=result.is_error,
        result=result.text,
        seconds=seconds,
        worker=attempt.runtime.worker,
    )
    attempt.commit(lambda progress: attempt.committer.finish(progress, result, in_chord))
    details = f": {call.arguments} -> {result.text[:500]}" if settings.flower_details else ""
    return Summary(("error" if result.is_error else f"{len(result.text):,} characters") + details, result.is_error)


def fit(agent: Blueprint, step: StepRecord, input: Json) -> AnyTool | None:
    """The step's tool. It needs none if the model was not offered it, or if only the call's outcome is left to read."""
    if "offered" in input or step.deferral or step.has_outcome:
        return None
    if "reads_on" in input:
        return long_results.reader(input["reads_on"])
    name = call_of(input).name
    if tool := agent.tool_at(agent.current_path(step.node), name):
        return tool
    raise Misfit(f"the agent {agent.name!r} has no tool {name!r}.")


def _use(
    journal: Journal,
    approval: Approval,
    deferral: Deferral,
    agent: Blueprint,
    ctx: ToolContext,
    tool: AnyTool,
    call: ToolCall,
) -> Any:
    if problem := unreadable_input(call):
        raise ToolError(problem)

    def hooked() -> Json:
        changed = call.model_copy(update={"arguments": agent.hooks.apply("before_tool", ctx, call).arguments})
        handoffs.check_input_kept(agent, [call], [changed])
        return changed.arguments

    arguments = journal.entry(hooked) if agent.hooks.at["before_tool"] else call.arguments
    arguments, checked = approval.obtain(arguments)
    journal.only_once = tool.at_most_once
    while tool.at_most_once and journal.is_repeat("started"):
        if not journal.comes_next("mark"):
            if tool._task and deferral.has_token:  # It may have been sent, and would then still report.
                return deferral.run_body(partial(_await_task, ctx, tool._task, tool.timeout), approval.note)
            raise ToolError(UNKNOWN_OUTCOME)
        journal.is_repeat("not run")
    if approval.outdated and not journal.replaying:
        raise ToolError("The call was not run: its values have changed since a person approved them.")
    if not journal.replaying and not tool._is_enabled(ctx):  # It may have waited long since it was offered.
        raise ToolError("The call was not run: this tool is no longer enabled.")
    if playback := journal.attempt.runtime.playback:
        playback.call_tool(journal.attempt.claim, call.id, tool.name, arguments, is_agent=tool.agent is not None)
    worker = journal.attempt.runtime.worker
    journal.emit("tool_started", tool=tool.name, call_id=call.id, arguments=arguments, worker=worker)

    def body() -> Any:
        value = completed(checked(ctx))
        return _await_task(ctx, tool._task, tool.timeout) if tool._task and value is SENT else value

    try:
        return deferral.run_body(body, approval.note)
    except NotRun:
        if tool.at_most_once:
            journal.is_repeat("not run")  # So that the next attempt may start it.
        raise


def _await_task(ctx: ToolContext, task: tasks.TaskCalls, timeout: float | None) -> NoReturn:
    awaited = task.awaited(ctx._deferral.return_address().task_id)
    ctx._deferral.defer(timeout or tasks.TIMEOUT_SECONDS, "task", awaited)


def _text(error: Exception) -> str:
    return encodable(str(error)) if isinstance(error, ToolError) else describe(error)


def _rescued(agent: Blueprint, ctx: ToolContext, call: ToolCall, error: Exception, problem: str) -> ToolResult:
    supplied = agent.hooks.rescue("on_tool_error", ctx, error)
    return results.failure(call, problem) if supplied is None else _as_result(call, supplied, is_error=False)


def _after_hooks(agent: Blueprint, ctx: ToolContext, call: ToolCall, result: ToolResult) -> ToolResult:
    return agent.hooks.apply("after_tool", ctx, result, lambda old, new: _as_result(call, new, old.is_error))


def _as_result(call: ToolCall, value: Any, is_error: bool) -> ToolResult:
    if isinstance(value, ToolResult):
        return value
    return results.success(call, value).model_copy(update={"is_error": is_error})


def _guarded(settings: Settings, call: ToolCall, point: str, run_hooks: Callable[[], ToolResult]) -> ToolResult:
    """A hook that fails makes the call's result an error, and never fails the run."""
    try:
        return run_hooks()
    except Exception as error:
        log.exception("The %s hook failed.", point)
        return results.failure(call, f"The {point} hook failed: {settings.redact(_text(error))}")
