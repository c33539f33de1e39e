"""The budgets that a run is under, each with its owner, and a top-up of exactly one."""

from dataclasses import dataclass

from agentq.client import inspection
from agentq.client.async_client import AsyncClient
from agentq.client.views import BudgetInfo
from agentq.core.budget import Budget, measures
from agentq.core.codec import digest
from agentq.store import controls, runs
from agentq.store.schema import RunRecord, limit
from agentq.store.store import Store


@dataclass(frozen=True)
class Row:
    id: str
    figures: BudgetInfo
    run: RunRecord | None = None
    batch: str | None = None
    """Its owner is one of these two."""
    is_inherited: bool = False
    """For another run's, whether that run is above this one."""

    @property
    def seen(self) -> str:
        return f"{self.figures.tokens}/{self.figures.usd}"


def of_run(store: Store, run: RunRecord) -> list[Row]:
    ids = inspection.budgets(store, run)
    of_a_run, of_a_batch = limit("run_budget", ""), limit("batch_budget", "")
    owners = runs.load_many(store, [id.removeprefix(of_a_run) for id in ids if id.startswith(of_a_run)])
    by_budget = {limit("run_budget", owner.id): owner for owner in owners}
    rows = []
    for id in ids:
        batch = id.removeprefix(of_a_batch) if id.startswith(of_a_batch) else None
        figures = BudgetInfo.of(runs.budget_figures(store, id))
        rows.append(Row(id, figures, by_budget.get(id), batch, is_inherited=id in run.budgets))
    return sorted(rows, key=lambda row: row.run.sequence if row.run else 0)


def of_batch(batch: str, figures: BudgetInfo) -> Row:
    return Row(limit("batch_budget", batch), figures, batch=batch)


def top_up(client: AsyncClient, row: Row, more: Budget, run: str | None, by: str) -> None:
    core, amounts = client._sync._core, measures(more)
    # Two copies of one post that arrive together have the same id, which counts once.
    controls.top_up(core.store, [row.id], amounts, run, core.caller.by(by), id=digest(row.seen, amounts))
