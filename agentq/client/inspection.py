"""Explains where a run is and why."""

from agentq.client.views import BudgetInfo, RunInfo
from agentq.store import fleet, runs
from agentq.store.records import ROOT_STEP, RunRecord, StepRecord
from agentq.store.store import Store


def info(store: Store, run: RunRecord) -> RunInfo:
    steps = [] if run.status.ended else [step for step in runs.steps(store, run.id) if step.kind != "notice"]
    served = {queue for worker in fleet.workers(store) for queue in worker.queues.split()} if steps else set()
    return RunInfo.of(
        run,
        running=[f"{step.name} on {step.worker}" for step in steps if step.state == "running"],
        waiting_for=list(dict.fromkeys(reason for step in steps if (reason := _reason(run, step, served)))),
        budgets=[BudgetInfo.of(runs.budget_figures(store, id)) for id in sorted(run.budgets)],
    )


def _reason(run: RunRecord, step: StepRecord, served: set[str]) -> str | None:
    if step.state == "queued" and step.queue not in served:
        return f"a worker: no live worker takes the queue {step.queue}. Start one that hosts the agent {run.agent!r}."
    if step.state == "blocked" and step.id == ROOT_STEP and not run.started:
        return "an earlier run of its thread"
    return step.reason
