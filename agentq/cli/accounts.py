"""`agentq usage`, `erase` and `removals`: what a tenant has cost, removing one, and who did."""

import sys
from typing import Annotated

from typer import Option, confirm

import agentq
from agentq.cli import options, terminal
from agentq.cli.exits import Stop
from agentq.core.money import dollars

_WHEN = "A day or a month in UTC such as 2030-01-31 or 2030-01, a time, or so long ago, such as 30d."
_HEADS = {
    "model_calls": "CALLS",
    "input_tokens": "INPUT",
    "output_tokens": "OUTPUT",
    "cache_read_tokens": "CACHE READ",
    "cache_write_tokens": "CACHE WRITE",
}


def usage(
    by: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="tenant, agent, model or day. Repeat it, or use commas. Default: tenant."),
    ] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="The end, which is left out.")] = None,
    tenant: Annotated[str | None, Option(metavar="NAME", help="Only this tenant's.")] = None,
    agent: Annotated[str | None, Option(metavar="NAME", help="Only this agent's.")] = None,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    json: options.Json = False,
) -> None:
    """Sum runs, tokens and cost."""
    from agentq.client.usage import as_csv, dimensions, known_cost

    if csv and json:
        raise Stop("Choose --csv or --json, not both.")
    names = dimensions(by or "tenant")
    with agentq.Client() as client:
        rows = client.usage(by=names, since=since, until=until, tenant=tenant, agent=agent)
    if json:
        return terminal.show_json(rows)
    if csv:
        terminal.show(as_csv(rows, names).removesuffix("\r\n"))
    elif not rows:
        terminal.note("No usage matches.")
    else:
        cells = [
            (
                *(getattr(row, name) or "-" for name in names),
                *(f"{getattr(row, name):,}" for name in ("runs", *_HEADS)),
                "unknown" if (cost := known_cost(row)) is None else dollars(cost),
            )
            for row in rows
        ]
        terminal.show_table(cells, (*map(str.upper, names), "RUNS", *_HEADS.values(), "COST"))
    if unpriced := sum(row.unpriced_calls for row in rows):
        terminal.note(f"The cost leaves out {terminal.counted(unpriced, 'call')} whose price was not known.")
    return None


def erase(
    tenant: Annotated[str | None, Option(metavar="NAME", help="The tenant, or the one that --thread is of.")] = None,
    thread: Annotated[str | None, Option(metavar="NAME", help="Only this thread.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first, at a terminal.")] = False,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Remove all of a tenant or a thread, for good."""
    if tenant is None and thread is None:
        raise Stop("Say what to erase, with --tenant, --thread or both.")
    parts = (f"the {kind} {name!r}" for kind, name in (("thread", thread), ("tenant", tenant)) if name is not None)
    what = terminal.clean(" of ".join(parts))
    if sys.stdin.isatty() and not yes and not confirm(f"Erase {what}? This cannot be undone.", err=True):
        raise Stop("Nothing was erased.")
    with agentq.Client() as client:
        erased = client.erase(tenant=tenant, thread=thread, by=options.who(by))
    if json:
        terminal.show_json(erased)
    elif any(count for _, count in erased):
        terminal.show(f"Erased {what}:")
        terminal.show_table((f"{count:,}", name) for name, count in erased)
    else:
        terminal.show(f"Nothing is stored of {what}.")


def removals(
    tenant: Annotated[str | None, Option(metavar="NAME", help="Only this tenant's.")] = None,
    thread: Annotated[str | None, Option(metavar="NAME", help="Only this thread's.")] = None,
    json: options.Json = False,
) -> None:
    """List who deleted or erased what, the newest first."""
    from agentq.client.views import moment
    from agentq.store.removals import read

    with agentq.Client() as client:
        rows = [
            {"time": moment(found.time).isoformat(timespec="seconds"), "by": found.by, "what": found.what}
            for found in read(client._core.store, tenant, thread)
        ]
    if json:
        terminal.show_json(rows)
    elif rows:
        terminal.show_table((tuple(row.values()) for row in rows), ("TIME", "BY", "WHAT"))
    else:
        terminal.note("No removal matches.")
