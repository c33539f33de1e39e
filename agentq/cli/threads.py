"""`agentq thread`: a conversation that several runs share."""

from typing import Annotated

from typer import Argument

import agentq
from agentq.cli import options, reading, terminal

Name = Annotated[str, Argument(metavar="THREAD", help="The thread's name.")]


def history(thread: Name, tenant: options.Tenant = None, json: options.Json = False) -> None:
    """Print its transcript."""
    with agentq.Client() as client:
        reading.show_history(client.thread(thread, tenant=tenant).history(), json)


def export(thread: Name, tenant: options.Tenant = None, json: options.Json = True) -> None:
    """Print its history and its runs as JSON."""
    with agentq.Client() as client:
        terminal.show_json(client.thread(thread, tenant=tenant).export())


def delete(thread: Name, tenant: options.Tenant = None, json: options.Json = False) -> None:
    """Remove it and its runs, which must all have ended."""
    with agentq.Client() as client:
        found = client.thread(thread, tenant=tenant)
        found.history()  # A misspelt name or a forgotten tenant must not pass for a deletion.
        found.delete()
    terminal.show(terminal.as_json({"thread": thread, "deleted": True}) if json else f"Deleted the thread {thread}.")
