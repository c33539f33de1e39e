"""A tool call's task. Whatever goes wrong becomes a result that the model sees."""

import logging
import time
from typing import Any

from agentq.core.loop import resolve
from agentq.core.signals import Misfit
from agentq.engine import contexts, failures
from agentq.engine.attempt import Attempt
from agentq.engine.calls import Calls
from agentq.engine.failures import Summary
from agentq.engine.journal import Journal
from agentq.errors import ToolError, choices, describe
from agentq.graph.blueprint import Blueprint
from agentq.llm.messages import ToolCall, ToolResult
from agentq.settings import Settings
from agentq.store.records import Question
from agentq.tools import results
from agentq.tools.context import ToolContext
from agentq.tools.tool import AnyTool, Bound

log = logging.getLogger("agentq")

UNKNOWN_OUTCOME = (
    "The call was interrupted, and whether it took effect is unknown. It was not started again: "
    "check before you repeat it."
)


def run(attempt: Attempt, in_chord: bool) -> Summary:
    claim, settings, began = attempt.claim, attempt.store.settings, time.monotonic()
    agent = attempt.runtime.agent(claim.run.agent)
    call = ToolCall.model_validate(claim.input["call"])
    tool = None if "offered" in claim.input else fit(agent, claim.step.node, call)
    journal = Journal(attempt, agent.version)
    calls = Calls(agent, journal, claim.step.node)
    ctx = ToolContext(contexts.facts(agent, claim.run), claim.step.node, call.id, calls)

    def work() -> ToolResult:
        if tool is None:
            raise ToolError(f"There is no tool named {call.name!r} here. {choices(call.name, claim.input['offered'])}")
        return results.success(call, journal.run(lambda: _use(journal, calls, agent, ctx, tool, call)))

    try:
        failures.check_fit_to_run(attempt)
        result = attempt.supervise(work)
    except Exception as error:
        if tool and not isinstance(error, ToolError):
            log.warning("The tool %r failed.", tool.name, exc_info=error)
            failures.retry_if_allowed(attempt, error, tool.retries)
        unknown = f" {UNKNOWN_OUTCOME}" if tool and tool.at_most_once and attempt.abandoned else ""
        result = _through_hooks(
            settings, agent, "on_tool_error", ctx, call, error, settings.redact(_text(error)) + unknown
        )
    result = results.shortened(
        _through_hooks(settings, agent, "after_tool", ctx, call, result), settings.tool_result_characters
    )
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


def _use(journal: Journal, calls: Calls, agent: Blueprint, ctx: ToolContext, tool: AnyTool, call: ToolCall) -> Any:
    arguments = call.arguments
    if agent.hooks.at["before_tool"]:
        arguments = journal.entry(lambda: agent.hooks.apply("before_tool", ctx, call).arguments)
    bound = _bind(tool, arguments)
    # A person's answer stands, even if the rule that asked for it has changed since.
    if journal.comes_next("approval") if journal.replaying else _needs_approval(tool, arguments):
        id = call.id or f"call-{journal.attempt.claim.step.id}"
        question = Question(id=id, kind="approval", name=tool.name, arguments=arguments, answer_schema=tool.schema)
        decision = calls.consult(question, tool.approval_timeout)
        if decision is None:
            raise ToolError("The call was not run: nobody approved it in time.")
        if not decision["approved"]:
            raise ToolError(f"The call was not run: a person denied it. {decision['reason']}".strip())
        if decision["arguments"] is not None:
            arguments = decision["arguments"]
            bound = _bind(tool, arguments)
    if tool.at_most_once and journal.is_repeat("started"):
        raise ToolError(UNKNOWN_OUTCOME)
    worker = journal.attempt.runtime.worker
    journal.emit("tool_started", tool=tool.name, call_id=call.id, arguments=arguments, worker=worker)
    return resolve(bound(ctx))


def _needs_approval(tool: AnyTool, arguments: dict[str, Any]) -> bool:
    return tool.approval(arguments) if callable(tool.approval) else tool.approval


def _bind(tool: AnyTool, arguments: dict[str, Any]) -> Bound:
    try:
        return tool.bind(arguments)
    except ValueError as error:
        raise ToolError(f"The arguments are not valid: {describe(error)}") from None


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
