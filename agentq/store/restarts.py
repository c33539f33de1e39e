"""Starts a held node again, as a new visit: its calls get new ids, so no tool takes one for a repeat."""

import time

from agentq.core.codec import digest
from agentq.errors import Conflict
from agentq.store import runs, scripts, steers
from agentq.store.schema import RunRecord, StepRecord, field
from agentq.store.store import Store
from agentq.store.texts import Packer

_TRIAL_SECONDS = 5


def is_held(step: StepRecord) -> bool:
    """Whether it is a node that is held with recorded calls. `lua/lib/deploys.lua` has the last word."""
    is_offered = (step.passed or "").startswith("trial:")
    return step.kind == "node" and step.slots > 0 and step.held and (step.wait_code == "misfit" or is_offered)


def restart(store: Store, run: RunRecord, by: str | None) -> list[str]:
    """Gives the paths of the nodes, in the run and its child runs."""
    held = [(owner, step) for owner, step in runs.open_steps(store, run) if is_held(step)]
    if restarted := [step.node for owner, step in held if _restart(store, owner, step, by)]:
        return restarted
    raise Conflict(
        f"The run {run.id} has no node that is held with recorded calls, so a restart would not help it. "
        "Its `waiting_for` says what it needs."
    )


def _restart(store: Store, run: RunRecord, step: StepRecord, by: str | None) -> bool:
    if not (cursor := runs.document(store, run, field("step_input", step.id))):
        return False
    pack, give_up = Packer(), time.monotonic() + _TRIAL_SECONDS
    history, scope = {}, cursor.get("scope", {})
    if messages := steers.taken_by(store, run, step):
        id = digest(scope.get("head"), messages, size=8)
        history, scope = {id: f"{scope.get('head') or '-'} + {pack(messages)}"}, scope | {"head": id}
    before = pack(cursor | {"phase": "before", "scope": scope})
    while True:
        outcome = scripts.restart(
            store, run_id=run.id, step_id=step.id, cursor=before, texts=pack.texts, by=by, history=history
        )
        # A worker that is trying it gives it back in a moment, unless its code fits.
        if outcome != "on_trial" or time.monotonic() > give_up:
            return outcome == "restarted"
        time.sleep(0.05)
