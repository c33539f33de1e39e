"""Finds the unfinished runs that an app's code could not take up. It runs no node and no tool, and changes nothing."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from agentq.app import App
from agentq.context.scope import Cursor, Outcome, Scope
from agentq.core.codec import with_notes
from agentq.core.signals import Misfit, Park
from agentq.engine import fitting, node_step, tool_step
from agentq.engine.runtime import Runtime
from agentq.errors import NotFound, RunFailed
from agentq.store import fleet, runs
from agentq.store.schema import RunRecord, StepRecord, field
from agentq.store.store import Store

_PAGE = 500


@dataclass(frozen=True)
class Stranded:
    run_id: str
    agent: str
    reason: str


def find(app: App) -> list[Stranded]:
    """Raises `Unavailable` if Redis cannot be reached."""
    with closing(Store(app.settings, lambda wakeups: None)) as store:
        hosted = [set(worker.agents.split()) for worker in fleet.workers(store)]
        # A worker that hosts none of the app's agents belongs to another fleet, which this deploy leaves as it is.
        elsewhere = {name for names in hosted if not names & app.agents.keys() for name in names}
        return [
            Stranded(run.id, run.agent, reason)
            for run in _unfinished(store)
            if run.agent in app.runtime.agents or run.agent not in elsewhere
            if (reason := _reason(app.runtime, store, run))
        ]


def _unfinished(store: Store) -> Iterator[RunRecord]:
    ids = runs.unfinished_ids(store)
    for start in range(0, len(ids), _PAGE):
        yield from runs.load_many(store, ids[start : start + _PAGE])


def _reason(runtime: Runtime, store: Store, run: RunRecord) -> str | None:
    if run.agent not in runtime.agents:
        return f"the app has no agent {run.agent!r}, and no worker of another fleet hosts it."
    for step in runs.steps(store, run.id):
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
            case ["node", outcome]:
                fitting.output(agent, path, Outcome.model_validate(outcome))
    elif step.kind == "node" and given:
        node_step.fit(agent, Cursor.model_validate(given))
    elif step.kind == "tool" and given:
        tool_step.fit(agent, step, given)
    if step.queue and step.queue not in runtime.queues(agent):
        raise Misfit(f"{step.name} goes to the queue {step.queue}, which the agent no longer uses.")
