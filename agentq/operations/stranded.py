"""Finds the unfinished runs that an app's code could not take up. It runs no node and no tool, and changes nothing."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from agentq.app import App
from agentq.context.scope import Cursor, Outcome, Scope
from agentq.core.callables import defining
from agentq.core.codec import with_notes
from agentq.core.signals import Misfit, Park
from agentq.engine import fitting, node_step
from agentq.engine.runtime import Runtime
from agentq.engine.tool_calls import tool_step
from agentq.errors import NotFound, RunFailed
from agentq.graph.blueprint import Blueprint
from agentq.graph.kinds import FunctionNode
from agentq.graph.node import Node
from agentq.store import fleet, journals, runs
from agentq.store.schema import RunRecord, StepRecord, field
from agentq.store.store import Store

_CALLS_SHOWN = 12


@dataclass(frozen=True)
class Stranded:
    run_id: str
    agent: str
    reason: str


@dataclass(frozen=True)
class AtRisk:
    """A node that other code has suspended. Only entering it again would show whether it still makes the same calls."""

    run_id: str
    agent: str
    node: str
    calls: list[str]
    """The kinds of the first calls that it has made."""


@dataclass(frozen=True)
class Findings:
    stranded: list[Stranded]
    at_risk: list[AtRisk]
    """Those in the runs that are not stranded for certain."""


def survey(app: App) -> Findings:
    """Raises `Unavailable` if Redis cannot be reached."""
    found = Findings([], [])
    with closing(Store(app.settings, lambda wakeups: None)) as store:
        hosted = [set(worker.agents.split()) for worker in fleet.workers(store)]
        # A worker that hosts none of the app's agents belongs to another fleet, which this deploy leaves as it is.
        elsewhere = {name for names in hosted if not names & app.agents.keys() for name in names}
        for run in runs.unfinished(store):
            if run.agent not in app.runtime.agents and run.agent in elsewhere:
                continue
            steps = runs.steps(store, run.id)
            if reason := _reason(app.runtime, store, run, steps):
                found.stranded.append(Stranded(run.id, run.agent, reason))
            else:
                found.at_risk.extend(_at_risk(app.runtime.agents[run.agent], store, run, steps))
    return found


def _at_risk(agent: Blueprint, store: Store, run: RunRecord, steps: list[StepRecord]) -> Iterator[AtRisk]:
    for step in steps:
        if step.kind != "node" or not (step.slots or step.pending) or (step.code or "").rstrip("+") == agent.version:
            continue
        with suppress(Misfit):  # It has ended since the steps were read.
            if _is_ready_made(agent.nodes[path := agent.current_path(step.node)]):
                continue
            labels = journals.labels(store, run.id, step, _CALLS_SHOWN)
            labels |= {child.slot or 0: child.asked or "" for child in steps if child.parent == step.id}
            kinds = [labels[slot].rpartition(" ")[0] for slot in sorted(labels) if slot <= _CALLS_SHOWN]
            yield AtRisk(run.id, run.agent, path, kinds)


def _is_ready_made(node: Node[Any, Any]) -> bool:
    """Our own nodes keep their order of calls from one version to the next."""
    module = getattr(defining(node.function), "__module__", "") if isinstance(node, FunctionNode) else ""
    return module.startswith(("agentq.strategies.", "agentq.nodes"))


def _reason(runtime: Runtime, store: Store, run: RunRecord, steps: list[StepRecord]) -> str | None:
    if run.agent not in runtime.agents:
        return f"the app has no agent {run.agent!r}, and no worker of another fleet hosts it."
    for step in steps:
        # A tool server that is away, an invalid input or a run that was just deleted is not the deploy's doing.
        with suppress(Park, RunFailed, NotFound):
            try:
                _fit(runtime, store, run, step)
            except Misfit as misfit:
                return misfit.problem
    return None


def _fit(runtime: Runtime, store: Store, run: RunRecord, step: StepRecord) -> None:
    agent, given = runtime.agents[run.agent], runs.document(store, run, field("step_input", step.id))
    if step.kind == "dispatch" and not given and not run.started:
        input = with_notes(runs.document(store, run, "input"), runs.document(store, run, "input_notes"))
        fitting.position(agent, Cursor(phase="start", node="", value=input, scope=Scope()))
    elif step.kind == "dispatch" and given:
        path, _ = fitting.position(agent, Cursor.model_validate(given))
        match runs.document(store, run, field("slot", step.id, 0)):
            case ["node", outcome] if "handoff" not in outcome:
                fitting.output(agent, path, Outcome.model_validate(outcome))
    elif step.kind == "node" and given:
        node_step.fit(agent, Cursor.model_validate(given))
    elif step.kind == "tool" and given:
        tool_step.fit(agent, step, given)
    if step.queue and step.queue not in runtime.queues(agent):
        raise Misfit(f"{step.name} goes to the queue {step.queue}, which the agent no longer uses.")
