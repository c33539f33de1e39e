"""Explains where a run is and why."""

from dataclasses import dataclass

from agentq.client.views import BudgetInfo, RunInfo
from agentq.store import fleet, lines, restarts, restoring, runs, trail
from agentq.store.schema import EVICTED, ROOT_STEP, RunRecord, StepRecord
from agentq.store.store import Store

# Every step spends a moment on its way to a worker, and that is no wait.
_NOTABLE_MILLIS = 1000
_NAMED_CHILDREN = 10
_FOR_WORKERS = ("worker", "batch_window")


@dataclass(frozen=True)
class Wait:
    code: str | None
    """A `WaitCode`, or `thread` or `evicted`. None for a wait that an earlier version stored."""
    reason: str


def info(store: Store, run: RunRecord) -> RunInfo:
    steps = _unfinished_steps(store, run)
    found = RunInfo.of(
        run,
        running=[f"{step.name} on {step.worker}" for _, step in steps if step.state == "running"],
        versions=run.versions,
        held=[step.node for _, step in steps if restarts.is_held(step)],
        waiting_for=[wait.reason for wait in _waits(store, run, steps)],
        budgets=[BudgetInfo.of(runs.budget_figures(store, id)) for id in budgets(store, run)],
    )
    if run.joined:
        found = found.model_copy(update={"paused": bool(runs.acting(store, run).paused)})
    if found.error and (traceback := trail.traceback(store, run)):
        return found.model_copy(update={"error": found.error.model_copy(update={"traceback": traceback})})
    return found


def waits(store: Store, run: RunRecord) -> list[Wait]:
    """What the run and its child runs wait for, each once."""
    return _waits(store, run, _unfinished_steps(store, run))


def budgets(store: Store, run: RunRecord) -> list[str]:
    """Its own, its batch's, and those of the child runs that it waits for."""
    if run.archived:
        restoring.budgets(store, run.budgets)
    family = [run, *(owner for owner, _ in runs.open_steps(store, run))]
    return sorted({id for member in family for id in member.budgets})


def _unfinished_steps(store: Store, run: RunRecord) -> list[tuple[RunRecord, StepRecord]]:
    run = runs.acting(store, run)
    return [] if run.status.ended else [item for item in runs.open_steps(store, run) if item[1].kind != "notice"]


def _waits(store: Store, run: RunRecord, steps: list[tuple[RunRecord, StepRecord]]) -> list[Wait]:
    if not steps:
        # It is read again, since it may have ended meanwhile.
        has_ended = run.status.ended or runs.load(store, run.id).status.ended
        return [] if has_ended else [Wait("evicted", f"nothing that can come. {EVICTED % 'The list of its steps'}")]
    served, now = {queue for worker in fleet.workers(store) for queue in worker.queues.split()}, fleet.now(store)
    leaders = lines.leaders(store, {step.line for _, step in steps if step.line})
    # A step that stands behind its group's leader waits for whatever that waits for now.
    found = [_wait(owner, step, leaders.get(step.line or ""), served, now) for owner, step in steps]
    # The record was read first, and the run may have started since. Its first step would then have children.
    if [(step.id, step.state) for _, step in steps] == [(ROOT_STEP, "blocked")] and not run.started:
        found = [found[0] or Wait("thread", "an earlier run of its thread")]
    if run.paused:  # Its steps say so only once a worker has come to them.
        found.insert(0, Wait("paused", run.paused))
    for queue, since in lines.unclaimed_since(store, steps).items():
        if queue in served and now - since > _NOTABLE_MILLIS:
            found.append(Wait("worker", f"a free worker: all that take the queue {queue} are busy"))
    return _with_children_counted(list(dict.fromkeys(filter(None, found))))


def _with_children_counted(waits: list[Wait]) -> list[Wait]:
    """A map's child runs would otherwise bury what they themselves wait for."""
    others = [wait for wait in waits if wait.code != "child_run"]
    count = len(waits) - len(others)
    return [Wait("child_run", f"{count:,} child runs"), *others] if count > _NAMED_CHILDREN else waits


def _wait(run: RunRecord, step: StepRecord, leader: StepRecord | None, served: set[str], now: int) -> Wait | None:
    if leader and leader.reason and not (step.wait_code in _FOR_WORKERS and leader.wait_code in _FOR_WORKERS):
        step = step.model_copy(update={"wait_code": leader.wait_code, "reason": leader.reason, "due": leader.due})
    is_in_line = step.state == "queued" or (step.line and step.wait_code in _FOR_WORKERS)
    # Timers and takeovers are the workers' doing too.
    needs_worker = is_in_line or (step.state == "running" and not served) or (step.due or now) < now
    queue = step.queue or run.queue
    if needs_worker and queue not in served:
        advice = f"Start one that hosts the agent {run.agent!r}."
        return Wait("worker", f"a worker: no live worker takes the queue {queue}. {advice}")
    return Wait("person" if step.ask else step.wait_code, step.reason) if step.reason else None
