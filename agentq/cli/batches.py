"""`agentq batch`: the runs that were submitted together."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import agentq
from agentq.cli import options, phrases, reading, terminal
from agentq.cli.exits import Code, Stop
from agentq.core.money import dollars

if TYPE_CHECKING:
    from agentq.client.batch import Batch
    from agentq.client.batch_views import BatchInfo

BatchId = Annotated[str, Argument(metavar="BATCH", help="The batch's id.")]


def batches(
    agent: Annotated[str | None, Option(metavar="NAME")] = None,
    tenant: options.Tenant = None,
    limit: options.Limit = 50,
    after: options.After = None,
    json: options.Json = False,
) -> None:
    """List batches, newest first, with their cost."""
    with agentq.Client() as client:
        page = client.batches(agent=agent, tenant=tenant, limit=limit, after=after)
    if json:
        terminal.show_json(page)
    elif not page.batches:
        terminal.note("No batches match.")
    else:
        titles = ("BATCH", "AGENT", "TENANT", "CREATED", "ITEMS", "SUCCEEDED", "FAILED", "UNFINISHED", "COST")
        terminal.show_table(list(map(_row, page.batches)), titles)
        if page.next:
            terminal.note(f"There are more. For the next page, add --after {page.next}")


def status(batch: BatchId, json: options.Json = False) -> None:
    """Count its runs by status and by error, and show its cost."""
    with agentq.Client() as client:
        show_status(client.batch(batch), json)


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
    code: Annotated[
        list[str] | None, Option("--code", metavar="CODE", help="Only those with this error. May be repeated.")
    ] = None,
    max_steps: options.MaxSteps = None,
    secret: options.Secret = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Retry the items that failed."""
    with agentq.Client() as client:
        retried = client.batch(batch).retry(
            codes=code or None, max_steps=max_steps, secrets=options.secrets_of(secret), by=options.who(by)
        )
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
        show_status(found, json)


def show_status(batch: Batch[Any], json: bool) -> None:
    info, errors = batch.info(), batch.errors()
    total = sum(info.counts.values())
    if json:
        return terminal.show_json(info.model_dump(mode="json") | {"total": total, "errors": errors})
    terminal.show_table([*info.counts.items(), ("total", total)])
    terminal.show()
    reading.show_fact("agent", info.agent)
    reading.show_fact("tenant", info.tenant)
    reading.show_fact("created", phrases.moment(info.created_at))
    reading.show_fact("finished", info.ended_at and phrases.moment(info.ended_at))
    reading.show_fact("submitted", total != info.size and terminal.counted(info.size, "input"))
    reading.show_fact("used", phrases.model_use(info))
    reading.show_fact("budget", info.budget and phrases.budget(info.budget))
    for code, count in errors.items():
        reading.show_fact("failed with", f"{code}: {count:,}")
    return None


def _row(batch: BatchInfo) -> tuple[object, ...]:
    unfinished = sum(count for status, count in batch.counts.items() if not status.ended)
    figures = (batch.size, batch.counts[agentq.Status.SUCCEEDED], batch.counts[agentq.Status.FAILED], unfinished)
    cost = "unknown" if batch.cost_usd is None else dollars(batch.cost_usd)
    return batch.id, batch.agent, batch.tenant or "", phrases.moment(batch.created_at), *figures, cost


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


COMMANDS: dict[str, Callable[..., None]] = {
    "status": status,
    "results": results,
    "cancel": cancel,
    "retry": retry,
    "top-up": top_up,
}
