"""Starts a new run from a step of another."""

from typing import Any

from agentq.client import files
from agentq.core import limits, payloads
from agentq.core.secrets import Secrets
from agentq.errors import InvalidInput, NotFound
from agentq.store import catalogue, histories, runs, submitting
from agentq.store.schema import BUDGET_MEASURES, FAILS_WHEN_SPENT, RunRecord, field, limit
from agentq.store.store import Store


def fork(
    store: Store, original: RunRecord, step: str, input: Any, secrets: Secrets, model: str | None, by: str | None
) -> str:
    from agentq.core import telemetry  # OpenTelemetry is slow to import, and reading runs does not need it.

    if model is not None and not (
        isinstance(model, str) and 0 < len(model) <= limits.KEY_LENGTH and model.isprintable()
    ):
        raise InvalidInput(f"model={model!r:.100} is not a model's name. Give the name alone, as text.", "model")
    cursor = runs.document(store, original, field("checkpoint", step)) if step.isascii() else None
    if cursor is None:
        inside = f" It is part of step {step.partition('.')[0]!r}: fork that." if "." in step else ""
        raise NotFound(
            f"The run {original.id} has no node visit {step[:100]!r}.{inside} "
            "Use the `step` of one of its node_started events."
        )
    listing = catalogue.read(store, cursor["scope"].get("agent") or [*original.handed_by, original.agent][0])
    cursor["phase"] = "before"
    if input is not ...:
        cursor["value"] = payloads.sent(input, listing.node_inputs.get(cursor["node"]), "input")
    run = listing.new_run(
        tenant=original.tenant, metadata=original.metadata, forked_from=original.id, trace=telemetry.carrier()
    )
    run.max_steps, run.head = original.max_steps, cursor["scope"].get("head")
    run.forked_by = by
    if model:
        run.model, run.endpoint = model, None
        # The frames have the options that come back as each subgraph around the step is left.
        for options in (cursor["scope"].setdefault("options", {}), *cursor.get("frames", ())):
            options["model"] = model
    figures = runs.budget_figures(store, limit("run_budget", original.id))
    caps = {
        measure: figures[name]
        for measure in (*BUDGET_MEASURES, FAILS_WHEN_SPENT)
        if (name := field("cap", measure)) in figures
    }
    new = submitting.Submission(
        run, runs.document(store, original, "input"), budget=caps or listing.budget, cursor=cursor
    )
    new.secrets = secrets
    try:
        histories.copy(store, original.space, run.head, run.id)
        files.copy_for_fork(store, original, step, run)
    finally:
        runs.load(store, original.id)  # If it was deleted or has expired meanwhile, a part may be missing.
    return submitting.submit(store, new)[0]
