"""`agentq batch`: the runs that were submitted together."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import agentq
from agentq.cli import options, terminal
from agentq.cli.exits import Code, Stop

if TYPE_CHECKING:
    from agentq.client.batch import Batch

BatchId = Annotated[str, Argument(metavar="BATCH", help="The batch's id.")]


def status(batch: BatchId, json: options.Json = False) -> None:
    """Count its runs by status."""
    with agentq.Client() as client:
        show_counts(client.batch(batch), json)


def results(batch: BatchId, timeout: options.Timeout = None, json: options.Json = False) -> None:
    """Print a line for each item as it ends, until all have."""
    with agentq.Client() as client:
        show_results(client.batch(batch), timeout, json)


def cancel(batch: BatchId, by: options.By = None, json: options.Json = False) -> None:
    """Cancel the items that have not ended."""
    with agentq.Client() as client:
        _show_number(batch, "cancelled", client.batch(batch).cancel(by=options.who(by)), json)


def retry(
    batch: BatchId,
    max_steps: options.MaxSteps = None,
    secret: options.Secret = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Retry the items that failed."""
    with agentq.Client() as client:
        retried = client.batch(batch).retry(max_steps=max_steps, secrets=options.secrets_of(secret), by=options.who(by))
        _show_number(batch, "retried", retried, json)


def top_up(
    batch: BatchId,
    tokens: options.Tokens = None,
    usd: options.Usd = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Add to the budget that its items share."""
    with agentq.Client() as client:
        found = client.batch(batch)
        found.top_up(options.budget_of(tokens, usd), by=options.who(by))
        show_counts(found, json)


def show_counts(batch: Batch[Any], json: bool) -> None:
    counts = batch.counts()
    if json:
        terminal.show_json({"id": batch.id, "total": sum(counts.values()), "counts": counts})
    else:
        terminal.show_table([*counts.items(), ("total", sum(counts.values()))])


def show_results(batch: Batch[Any], timeout: float | None, json: bool) -> None:
    from agentq.cli.progress import progress_bar

    total, failed, cancelled = sum(batch.counts().values()), 0, 0
    with progress_bar("Running", total) as advance:
        for done, item in enumerate(batch.results(timeout), 1):
            failed += item.status == "failed"
            cancelled += item.status == "cancelled"
            outcome = terminal.as_json(item.error.message if item.error else item.output)
            terminal.show(
                terminal.as_json(item) if json else f"{terminal.one_line(item.key, 300)}\t{item.status}\t{outcome}"
            )
            advance(done)
    if failed:
        raise Stop(f"{failed:,} of {total:,} runs failed. Retry them: agentq batch retry {batch.id}", Code.FAILED)
    if cancelled:
        raise Stop(f"{cancelled:,} of {total:,} runs were cancelled.", Code.CANCELLED)


def _show_number(batch: str, done: str, number: int, json: bool) -> None:
    if json:
        terminal.show_json({"id": batch, done: number})
    else:
        terminal.show(f"{done.capitalize()} {terminal.counted(number, 'run')}.")
