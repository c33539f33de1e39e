"""`agentq thread`: a conversation that several runs share."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import agentq
from agentq.cli import options, phrases, reading, terminal
from agentq.cli.exits import Stop

Name = Annotated[str, Argument(metavar="THREAD", help="The thread's name.")]


def threads(
    tenant: options.Tenant = None,
    limit: options.Limit = 50,
    after: options.After = None,
    json: options.Json = False,
) -> None:
    """List the threads, the last used first."""
    with agentq.Client() as client:
        page = client.threads(tenant=tenant, limit=limit, after=after)
    if json:
        terminal.show_json(page)
    elif not page.threads:
        terminal.note("No threads match.")
    else:
        rows = [
            (
                item.name,
                item.tenant or "",
                item.agent or "",
                phrases.moment(item.updated_at) if item.updated_at else "",
                item.active_run or "",
            )
            for item in page.threads
        ]
        terminal.show_table(rows, ("THREAD", "TENANT", "AGENT", "LAST USED", "ACTIVE RUN"))
        if page.next:
            terminal.note(f"There are more. For the next page, add --after={page.next}")


def history(
    thread: Name,
    tenant: options.Tenant = None,
    limit: Annotated[int | None, Option(metavar="N", help="Only the last so many messages.")] = None,
    before: Annotated[str | None, Option(metavar="ID", help="Only those before this message.")] = None,
    live: Annotated[bool, Option("--live", help="Include the turn in progress.")] = False,
    json: options.Json = False,
) -> None:
    """Print its transcript."""
    with agentq.Client() as client:
        messages = client.thread(thread, tenant=tenant).history(limit=limit, before=before, live=live)
    reading.show_history(messages, json)
    if len(messages) == limit and not json:
        terminal.note(f"For earlier messages, add --before={shlex.quote(terminal.one_line(messages[0].id or '', 300))}")


def append(
    thread: Name,
    file: Annotated[str, Argument(metavar="FILE", help="A JSON list of messages, JSON lines, or - for stdin.")],
    tenant: options.Tenant = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Add messages to it without a run."""
    messages = _read_messages(file)
    with agentq.Client() as client:
        added = client.thread(thread, tenant=tenant).append(messages, by=options.who(by))
    if json:
        return terminal.show_json(added)
    return terminal.show(f"Added {terminal.counted(len(added), 'message')} to the thread {thread}.")


def export(thread: Name, tenant: options.Tenant = None, json: options.Json = True) -> None:
    """Print its history and its runs as JSON."""
    with agentq.Client() as client:
        terminal.show_json(client.thread(thread, tenant=tenant).export())


def delete(thread: Name, tenant: options.Tenant = None, by: options.By = None, json: options.Json = False) -> None:
    """Remove it and its runs, which must all have ended."""
    with agentq.Client() as client:
        found = client.thread(thread, tenant=tenant)
        found.history()  # A misspelt name or a forgotten tenant must not pass for a deletion.
        found.delete(by=options.who(by))
    terminal.show(terminal.as_json({"thread": thread, "deleted": True}) if json else f"Deleted the thread {thread}.")


def _read_messages(file: str) -> Any:
    """It also takes what `agentq thread export` prints."""
    from agentq.cli.inputs import json_text
    from agentq.core import textfile

    try:
        text = textfile.decode(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes(), file)
    except OSError as error:
        raise Stop(f"Cannot read {file}: {error.strerror}.") from None
    with json_text.explained(text, file):
        values = [value for _, value in json_text.values(text)]
    found = values[0] if len(values) == 1 and not isinstance(values[0], str) else values
    return found.get("history", found.get("messages", [found])) if isinstance(found, dict) else found


COMMANDS: dict[str, Callable[..., None]] = {"history": history, "append": append, "export": export, "delete": delete}
