"""The commands that look at runs and agents."""

from __future__ import annotations

import sys
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import agentq
from agentq.cli import options, phrases, terminal

if TYPE_CHECKING:
    from agentq.client.run import Run
    from agentq.llm.messages import Message
    from agentq.llm.transcript import Source


def status(run: options.RunId, json: options.Json = False) -> None:
    """Show where a run is, and what it waits for."""
    with agentq.Client() as client:
        found = client.get(run)
        info, pending = found.info(), found.pending()
    if json:
        return terminal.show_json(info.model_dump(mode="json") | {"pending": pending})
    facts = [
        *((name, getattr(info, name)) for name in ("id", "agent", "status", "tenant", "thread", "batch", "key")),
        ("parent", info.parent),
        ("forked from", info.forked_from),
        ("joined", info.joined),
        ("handed by", ", ".join(info.handed_by)),
        ("forked by", info.forked_by),
        ("submitted by", info.submitted_by),
        *(("metadata", f"{key}={value}") for key, value in info.metadata.items()),
        ("created", phrases.moment(info.created_at)),
        ("time", phrases.duration(info)),
        ("used", phrases.spending(info)),
        *(("budget", phrases.budget(budget)) for budget in info.budgets),
        ("code", ", then ".join(info.versions)),
        *(("running", step) for step in info.running),
        *(("waiting for", reason) for reason in info.waiting_for),
        *(("held node", f"{node}. To start it again, repeating its calls: agentq restart {run}") for node in info.held),
        ("failed at", info.error and info.error.node),
        ("cancelled by", info.error and info.error.by),
    ]
    for name, value in facts:
        show_fact(name, value)
    if info.error:
        terminal.show(f"{'error':13}{info.error.code}: {terminal.one_line(info.error.message, 4000)}")
    if info.error and info.error.traceback:
        terminal.show(f"\n{textwrap.indent(terminal.clean(info.error.traceback).rstrip(), '  ')}")
    for item in pending:
        terminal.show(f"\n{phrases.how_to_answer(run, item)}")
    return None


def result(run: options.RunId, timeout: options.Timeout = None, json: options.Json = False) -> None:
    """Wait for a run to end, and print its output."""
    with agentq.Client() as client:
        show_result(client.get(run), timeout, json)


def watch(
    run: options.RunId,
    after: Annotated[str | None, Option(metavar="CURSOR", help="Begin after this event.")] = None,
    children: Annotated[bool, Option("--children", help="Follow its child runs' steps too.")] = False,
    timeout: options.Timeout = None,
    json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Follow a run's steps until it ends."""
    from agentq.cli import following
    from agentq.cli.view import View

    with agentq.Client() as client:
        found = client.get(run)
        if json:
            for event in following.events(found, timeout, after, children):
                if event:
                    terminal.show(terminal.as_json(event))
        else:
            with View(sys.stdout) as view:
                following.show(found, view, timeout, after, children=children)
        output = found.result()
    if not json:
        terminal.show()
        terminal.show_value(output)


def runs(
    agent: Annotated[str | None, Option(metavar="NAME")] = None,
    status: Annotated[
        str | None, Option(metavar="NAME", help="queued, running, waiting, succeeded, failed or cancelled.")
    ] = None,
    tenant: options.Tenant = None,
    thread: Annotated[str | None, Option(metavar="NAME")] = None,
    batch: Annotated[str | None, Option(metavar="ID")] = None,
    parent: Annotated[str | None, Option(metavar="RUN", help="Only this run's child runs.")] = None,
    metadata: options.Metadata = None,
    since: Annotated[
        str | None, Option(metavar="WHEN", help="Created from then on: a day in UTC, a time, or so long ago, as in 2h.")
    ] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="Created before then.")] = None,
    waiting_for: Annotated[
        str | None, Option(metavar="WHAT", help="person, held, paused, budget, callback or another wait.")
    ] = None,
    limit: options.Limit = 50,
    after: options.After = None,
    json: options.Json = False,
) -> None:
    """List the runs that match every filter, newest first."""
    with agentq.Client() as client:
        page = client.runs(
            agent=agent,
            status=status,
            tenant=tenant,
            thread=thread,
            batch=batch,
            parent=parent,
            metadata=options.metadata_of(metadata),
            since=since,
            until=until,
            waiting_for=waiting_for,
            limit=limit,
            after=after,
        )
    if json:
        terminal.show_json(page)
    elif not page.runs:
        terminal.note("No runs match.")
    else:
        rows = [
            (run.id, run.agent, run.status, phrases.moment(run.created_at), phrases.duration(run), phrases.tokens(run))
            for run in page.runs
        ]
        terminal.show_table(rows, ("RUN", "AGENT", "STATUS", "CREATED", "TIME", "TOKENS"))
        if page.next:
            terminal.note(f"There are more. For the next page, add --after {page.next}")


def history(run: options.RunId, json: options.Json = False) -> None:
    """Print a run's transcript."""
    with agentq.Client() as client:
        show_history(client.get(run).history(), json)


def export(run: options.RunId, json: options.Json = True) -> None:
    """Print all that is stored of a run, as JSON."""
    with agentq.Client() as client:
        terminal.show_json(client.get(run).export())


def agents(json: options.Json = False) -> None:
    """List the agents that workers have published."""
    with agentq.Client() as client:
        found = client.agents()
    if json:
        terminal.show_json(found)
    elif found:
        rows = [(agent.name, agent.model, ",".join(agent.queues), agent.description) for agent in found]
        terminal.show_table(rows, ("AGENT", "MODEL", "QUEUES", "DESCRIPTION"))
    else:
        terminal.note("No worker has started here yet. Run `agentq worker -A MODULE` or `agentq dev MODULE`.")


def show_fact(name: str, value: object) -> None:
    if value:
        terminal.show(f"{name:13}{terminal.one_line(str(value), 1500)}")


def show_started(run: Run[Any], json: bool) -> None:
    info = run.info()
    terminal.show(terminal.as_json(info, indent=2) if json else run.id)
    for reason in info.waiting_for:
        terminal.note(f"It waits for {reason}")


def show_result(run: Run[Any], timeout: float | None, json: bool) -> None:
    from agentq.cli import following

    following.wait(run, timeout)
    show_ending(run, json)


def show_ending(run: Run[Any], json: bool) -> None:
    """Raises unless the run succeeded. With `json`, a script gets the record of a failure too."""
    output = None
    try:
        output = run.result()
    finally:
        if json:
            terminal.show_json(run.info().model_dump(mode="json") | {"output": output})
    if not json:
        terminal.show_value(output)


def show_history(messages: list[Message], json: bool) -> None:
    from agentq.llm import transcript

    if json:
        return terminal.show_json(messages)
    for message in messages:
        for part in transcript.entries(message):
            match part.type:
                case "text":
                    text = part.text
                case "tool_call":
                    text = f"{part.name}({terminal.as_json(part.arguments)})"
                case "tool_result":
                    text = f"{part.name} {'failed' if part.is_error else 'gave'}: {part.text}"
                case "cited_text":
                    text = part.text + _numbered(part.sources, "[{}]")
                case "server_call":
                    text = f"{part.name}({terminal.as_json(part.arguments)}), run by the provider"
                case "server_result":
                    outcome = "failed" if part.is_error else "gave"
                    text = f"{part.name} {outcome}: {part.text}{_numbered(part.sources, '{}.')}"
                case "image" | "document":
                    text = f"({part.type})"
                case _:
                    continue
            # Indented, so that no text can pass for another speaker's turn.
            terminal.show(f"{message.role:11}" + terminal.clean(text).replace("\n", "\n" + " " * 11))
    return None


def _numbered(sources: list[Source], label: str) -> str:
    lines = (f"{terminal.one_line(source.title)} {terminal.one_line(source.url, 2000)}".strip() for source in sources)
    return "".join(f"\n{label.format(number)} {line}" for number, line in enumerate(lines, 1))
