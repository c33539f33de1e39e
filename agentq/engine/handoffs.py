"""Passes a run to another agent. It stays one run, so its events, limits and controls go on as they were."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentq.context.history import History
from agentq.context.scope import Cursor, Handoff, Scope
from agentq.core import limits
from agentq.core.codec import Stored, digest
from agentq.core.signals import Signal
from agentq.engine import screening
from agentq.engine.runtime import Runtime
from agentq.engine.walk import Walk
from agentq.errors import ConfigError, RunFailed
from agentq.graph.blueprint import Blueprint, reachable
from agentq.llm.messages import Message, ToolCall, ToolResult
from agentq.store.schema import RunRecord


@dataclass(eq=False)
class HandOff(Signal):
    """Ends a node whose own tool calls have handed the run on."""

    handoff: Handoff


def among(agent: Blueprint, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> Handoff | None:
    """The first of these calls that hands the run on. The results of any others then say that they did not."""
    made = [result for result in results if result.name in agent.handoffs and not result.is_error]
    if not made:
        return None
    to = agent.handoffs[made[0].name]
    overruled = {"text": f"The conversation went to the agent {to} instead.", "is_error": True}
    told = [result.model_copy(update=overruled) if result in made[1:] else result for result in results]
    call = next((call for call in calls if call.id == made[0].call_id and call.name == made[0].name), None)
    given = call.arguments if call and "input" in agent.tools.declared[call.name].schema["properties"] else {}
    return Handoff(to=to, input=given.get("input", []), results=told)


def check_input_kept(agent: Blueprint, made: Sequence[ToolCall], hooked: Sequence[ToolCall]) -> None:
    """The next agent's input is read from the call as it was made, so a hook's change to it would be lost."""
    inputs = {call.id: call.arguments.get("input") for call in made}
    for call in hooked:
        if call.name in agent.handoffs and call.arguments.get("input") != inputs.get(call.id):
            raise ConfigError(
                f"A hook changed the input of {call.name}, which only the next agent's before_run hook can do."
            )


def carry_out(runtime: Runtime, walk: Walk, cursor: Cursor, handoff: Handoff) -> tuple[RunRecord, Cursor]:
    """Adds the calls' results to the history. Gives what the run takes from its next agent, and where that begins."""
    run, handed_by = walk.run, [*walk.run.handed_by, walk.run.agent]
    if len(handed_by) > limits.HANDOFFS:
        raise RunFailed(
            f"Its agents have handed it on {limits.HANDOFFS} times, which is the limit: {', '.join(handed_by)}. "
            "Say in their descriptions and system prompts which of them answers what.",
            "too_many_handoffs",
        )
    to = runtime.listing(handoff.to).new_run(handed_by=handed_by, submitted_to=run.submitted_to)
    new_id = walk.agent.id_generator or (lambda: digest(run.id, "handoff", cursor.children, size=6))
    history = History(walk.scope.head, lambda head: [], new_id)
    history.append([Message.tool(handoff.results)])
    walk.progress.history += filter(None, [history.seal()])
    walk.progress.head = history.head
    walk.unwind(walk.at, walk.at.partition("/")[0])
    walk.emit("handed_off", "", agent=run.agent, to=handoff.to)
    scope = Scope(head=history.head, storage=walk.scope.storage, agent=handoff.to)
    return to, Cursor(phase="start", node="", value=Stored(json=handoff.input), scope=scope, children=cursor.children)


def forwarded(runtime: Runtime, run: RunRecord, cursor: Cursor) -> tuple[RunRecord, Cursor] | None:
    """The same for a new run that is to go to the agent which its thread stays with. Its own agent screens it."""
    if run.started or run.holder in (None, run.agent) or run.holder not in reachable(runtime.agents, run.agent):
        return None
    listing = runtime.listing(run.holder)
    input = screening.screened(runtime, run, cursor.value, cursor.scope.head)
    if not screening.fits(listing, input):
        return None
    return listing.new_run(submitted_to=run.agent), cursor.model_copy(update={"value": input})
