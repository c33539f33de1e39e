"""Explains where a run is and why."""

from agentq.client.views import BudgetInfo, RunInfo
from agentq.store import fleet, runs
from agentq.store.records import ROOT_STEP, RunRecord, StepRecord
from agentq.store.store import Store


def info(store: Store, run: RunRecord) -> RunInfo:
    steps = [] if run.status.ended else [item for item in runs.open_steps(store, run) if item[1].kind != "notice"]
    served = {queue for worker in fleet.workers(store) for queue in worker.queues.split()} if steps else set()
    now = fleet.now(store) if steps else 0
    return RunInfo.of(
        run,
        running=[f"{step.name} on {step.worker}" for _, step in steps if step.state == "running"],
        waiting_for=list(
            dict.fromkeys(reason for owner, step in steps if (reason := _reason(owner, step, served, now)))
        ),
        budgets=[BudgetInfo.of(runs.budget_figures(store, id)) for id in budgets(store, run)],
    )


def budgets(store: Store, run: RunRecord) -> list[str]:
    """Its own, its batch's, and those of the child runs that it waits for."""
    family = [run, *(owner for owner, _ in runs.open_steps(store, run))]
    return sorted({id for member in family for id in member.budgets})


def _reason(run: RunRecord, step: StepRecord, served: set[str], now: int) -> str | None:
    # Timers and takeovers are the workers' doing too.
    needs_worker = step.state == "queued" or (step.state == "running" and not served) or (step.due or now) < now
    queue = step.queue or run.queue
    if needs_worker and queue not in served:
        return f"a worker: no live worker takes the queue {queue}. Start one that hosts the agent {run.agent!r}."
    if step.state == "blocked" and step.id == ROOT_STEP and not run.started:
        return "an earlier run of its thread"
    if step.wait_code == "batch_window":
        return "the earlier items of its batch to start"
    return step.reason
