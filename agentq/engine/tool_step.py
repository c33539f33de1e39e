"""A tool call's task. Whatever goes wrong becomes a result that the model sees."""

import logging
import time
from typing import Any

from agentq.core.callables import completed
from agentq.core.signals import Misfit, NotRun
from agentq.engine import contexts, failures
from agentq.engine.approval import Approval
from agentq.engine.attempt import Attempt
from agentq.engine.calls import Calls
from agentq.engine.failures import Summary
from agentq.engine.journal import Journal
from agentq.errors import ToolError, choices, describe
from agentq.graph.blueprint import Blueprint
from agentq.llm.messages import ToolCall, ToolResult
from agentq.llm.tool_input import unreadable_input
from agentq.settings import Settings
from agentq.tools import results
from agentq.tools.context import ToolContext
from agentq.tools.tool import AnyTool

log = logging.getLogger("agentq")

UNKNOWN_OUTCOME = (
    "The call was interrupted, and whether it took effect is unknown. It was not started again: "
    "check before you repeat it."
)
UNREADABLE_RESULT = "The call ran to its end, so do not repeat it, but its result could not be read:"


def run(attempt: Attempt, in_chord: bool) -> Summary:
    claim, settings, began = attempt.claim, attempt.store.settings, time.monotonic()
    agent = attempt.runtime.agent(claim.run.agent)
    call = ToolCall.model_validate(claim.input["call"])
    tool = None if "offered" in claim.input else fit(agent, claim.step.node, call)
    journal = Journal(attempt, agent.version)
    calls = Calls(agent, journal, claim.step.node)
    ctx = ToolContext(contexts.facts(agent, claim.run), claim.step.node, call.id, calls)
    approval, returned = Approval(journal, calls, tool, ctx) if tool else None, False

    def work() -> ToolResult:
        nonlocal returned
        if tool is None or approval is None:
            raise ToolError(f"There is no tool named {call.name!r} here. {choices(call.name, claim.input['offered'])}")
        value = journal.run(lambda: _use(journal, approval, agent, ctx, tool, call))
        returned = True
        return results.success(call, value)

    try:
        failures.check_fit_to_run(attempt)
        result = attempt.supervise(work)
    except Exception as error:
        if tool and not isinstance(error, ToolError):
            log.warning("The tool %r failed.", tool.name, exc_info=error)
            if not returned:
                failures.retry_if_allowed(attempt, error, tool.retries)
        problem = settings.redact(_text(error))
        if returned:
            problem = f"{UNREADABLE_RESULT} {problem}"
        elif tool and tool.at_most_once and attempt.abandoned:
            problem = f"{problem} {UNKNOWN_OUTCOME}"
        result = _through_hooks(settings, agent, "on_tool_error", ctx, call, error, problem)
    result = _through_hooks(settings, agent, "after_tool", ctx, call, result)
    if approval and approval.note:  # Added last, so that no hook's replacement can drop it.
        result = result.model_copy(update={"note": approval.note})
    result = results.shortened(result, settings.tool_result_characters)
    seconds = round(time.monotonic() - began, 3)
    attempt.emit(
        "tool_finished",
        tool=call.name,
        call_id=call.id,
        is_error=result.is_error,
        seconds=seconds,
        worker=attempt.runtime.worker,
    )
    attempt.commit(lambda progress: attempt.committer.finish(progress, result, in_chord))
    details = f": {call.arguments} -> {result.text[:500]}" if settings.flower_details else ""
    return Summary(("error" if result.is_error else f"{len(result.text):,} characters") + details, result.is_error)


def fit(agent: Blueprint, path: str, call: ToolCall) -> AnyTool:
    if tool := agent.tools_at(agent.current_path(path)).get(call.name):
        return tool
    raise Misfit(f"the agent {agent.name!r} has no tool {call.name!r}.")


def _use(
    journal: Journal, approval: Approval, agent: Blueprint, ctx: ToolContext, tool: AnyTool, call: ToolCall
) -> Any:
    if problem := unreadable_input(call):
        raise ToolError(problem)
    arguments = call.arguments
    if agent.hooks.at["before_tool"]:
        arguments = journal.entry(lambda: agent.hooks.apply("before_tool", ctx, call).arguments)
    arguments, checked = approval.obtain(arguments)
    while tool.at_most_once and journal.is_repeat("started"):
        if not journal.comes_next("mark"):
            raise ToolError(UNKNOWN_OUTCOME)
        journal.is_repeat("not run")
    if approval.outdated and not journal.replaying:
        raise ToolError("The call was not run: its values have changed since a person approved them.")
    worker = journal.attempt.runtime.worker
    journal.emit("tool_started", tool=tool.name, call_id=call.id, arguments=arguments, worker=worker)
    try:
        return completed(checked(ctx))
    except NotRun:
        if tool.at_most_once:
            journal.is_repeat("not run")  # So that the next attempt may start it.
        raise


def _text(error: Exception) -> str:
    return str(error).encode(errors="replace").decode() if isinstance(error, ToolError) else describe(error)


def _through_hooks(
    settings: Settings,
    agent: Blueprint,
    point: str,
    ctx: ToolContext,
    call: ToolCall,
    given: ToolResult | Exception,
    problem: str = "",
) -> ToolResult:
    def as_result(old: ToolResult | None, new: Any) -> ToolResult:
        if isinstance(new, ToolResult):
            return new
        return results.success(call, new).model_copy(update={"is_error": old is not None and old.is_error})

    try:
        if isinstance(given, ToolResult):
            return agent.hooks.apply(point, ctx, given, as_result)
        supplied = agent.hooks.rescue(point, ctx, given)
        return results.failure(call, problem) if supplied is None else as_result(None, supplied)
    except Exception as error:
        log.exception("The %s hook failed.", point)
        return results.failure(call, f"The {point} hook failed: {settings.redact(_text(error))}")
