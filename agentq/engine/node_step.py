"""A node's task."""

import inspect
import time
from typing import Any

from pydantic import ValidationError

from agentq.context.context import Context
from agentq.context.scope import Cursor, Outcome, load
from agentq.core.annotations import defining
from agentq.core.codec import Stored, ValueType, notes
from agentq.core.signals import Misfit
from agentq.engine import contexts, failures, steering, tracebacks
from agentq.engine.attempt import Attempt
from agentq.engine.calls import Calls
from agentq.engine.handoffs import HandOff
from agentq.engine.journal import Journal
from agentq.engine.model_calls import model_call
from agentq.engine.summary import Summary
from agentq.errors import ModelError, RunFailed, describe
from agentq.graph.blueprint import Blueprint
from agentq.graph.graph import parent
from agentq.graph.kinds import FunctionNode, SubgraphNode


def run(attempt: Attempt) -> Summary:
    claim, began = attempt.claim, time.monotonic()
    agent = attempt.runtime.agent(claim.run.agent)
    cursor = Cursor.model_validate(claim.input)
    path, node, value = fit(agent, cursor)
    # The ids of the main line's nodes have no dot. Only its history is the run's.
    journal = Journal(attempt, agent.version, in_main_line="." not in claim.step.id)
    if not attempt.announced:
        attempt.announced = True
        attempt.emit("node_started", worker=attempt.runtime.worker)

    def hooked(ctx: Context) -> Stored:
        changed = agent.hooks.apply("before_node", ctx, value)
        return node.input.keep(value) if changed is value else node.input.store(changed)

    def work() -> Outcome:
        calls = Calls(agent, journal, path, node.function)
        ctx = Context(contexts.facts(agent, claim.run), path, cursor.scope, agent, calls)
        given = value
        if agent.hooks.at["before_node"]:
            given = load(node.input, journal.entry(lambda: hooked(ctx)), f"the input of {path!r}")
        if inspect.iscoroutinefunction(defining(node.function)):
            _ = ctx.history  # Read here, so that reading it later does not block the loop.
        try:
            output = journal.run(lambda: node.call(ctx, given))
        except HandOff as signal:
            return Outcome(value=Stored(json=None), scope=ctx._sealed_scope(), handoff=signal.handoff)
        output = journal.run(lambda: agent.hooks.apply("after_node", ctx, output))
        journal.check_replayed()
        checked = output is given and node.output.takes_as_it_is(output, node.input)
        return Outcome(value=_stored(node.output, output, checked), scope=ctx._sealed_scope())

    try:
        failures.check_fit_to_run(attempt)
        outcome = attempt.supervise(work)
    except Exception as error:
        if isinstance(error, ModelError):
            model_call.retry_later(attempt, error, claim.run.endpoint_key)
        tracebacks.keep(attempt, error)
        failures.retry_if_allowed(attempt, error, node.retries)
        try:
            return _rescue(attempt, agent, path, cursor, error)
        except Exception as unrescued:
            failure = failures.failure(attempt.store.settings, unrescued, f"The node {path!r}", path, "node_failed")
            attempt.commit(lambda progress: attempt.committer.fail(progress, failure))
            return Summary(failure.code, failed=True)
    attempt.emit("node_finished", seconds=round(time.monotonic() - began, 3), worker=attempt.runtime.worker)
    attempt.commit(lambda progress: attempt.committer.finish(progress, outcome.for_lua()))
    return Summary(f"done, {attempt.tokens:,} tokens" if attempt.tokens else "done")


def fit(agent: Blueprint, cursor: Cursor) -> tuple[str, FunctionNode[Any, Any], Any]:
    """The node that a cursor stands on, and its input. Raises `Misfit` if this code cannot run it."""
    path = agent.current_path(cursor.node)
    if not isinstance(node := agent.nodes.get(path), FunctionNode):
        raise Misfit(f"{path!r} is no longer a function node.")
    return path, node, load(node.input, cursor.value, f"the input of {path!r}")


def _rescue(attempt: Attempt, agent: Blueprint, path: str, cursor: Cursor, error: Exception) -> Summary:
    """Offers the error to the hooks, from the node outwards, and raises it if none supplies a result."""

    def offer(point: str, at: str) -> Any:
        return agent.hooks.rescue(
            point, contexts.read_only(agent, attempt.claim.run, at, cursor.scope, attempt.store), error
        )

    at, point = path, "on_node_error"
    # The subgraphs around a branch's node belong to another line of control, which this step cannot steer.
    while at == path or isinstance(agent.nodes.get(at), SubgraphNode):
        if (supplied := offer(point, at)) is not None:
            value = _stored(agent.nodes[at].output, supplied)
            scope = steering.keeping_steers(attempt.claim, cursor.scope)
            outcome = Outcome(value=value, scope=scope, leaves=None if at == path else at).for_lua()
            attempt.emit("problem_reported", message=attempt.store.settings.redact(describe(error)))
            attempt.emit("node_finished", worker=attempt.runtime.worker)
            attempt.commit(lambda progress: attempt.committer.finish(progress, outcome))  # noqa: B023
            return Summary(f"rescued by {point}")
        at, point = parent(at), "on_subgraph_error"
    if (supplied := offer("on_run_error", "")) is None:
        raise error
    output = _stored(agent.graph.finish.output, supplied)
    attempt.commit(lambda progress: attempt.committer.succeed(progress, output["json"], notes(output)))
    return Summary("rescued by on_run_error")


_SLIPS = {
    "NoneType": ". Is a `return` missing?",
    "coroutine": ". Is an `await` missing?",
    "Reply": ". Return the reply's .text, or give the call an output= type.",
}


def _stored(kind: ValueType[Any], value: Any, checked: bool = False) -> Stored:
    try:
        return kind.keep(value) if checked else kind.store(value)
    except ValueError as error:
        problem = describe(error) if isinstance(error, ValidationError) else f"it cannot be stored: {describe(error)}"
        given = type(value).__name__
        raise RunFailed(
            f"It gave a {given} for {kind.name}: {problem}{_SLIPS.get(given, '')}", "invalid_output"
        ) from None
