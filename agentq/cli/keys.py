"""`agentq keys`: who may use the HTTP API and the viewer."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

import agentq
from agentq.cli import options, phrases, terminal
from agentq.cli.exits import Stop


class Role(StrEnum):
    VIEWER = "viewer"
    APPROVER = "approver"
    SUBMITTER = "submitter"
    ADMIN = "admin"


Name = Annotated[str, Argument(metavar="NAME", help="The key's name, which the record gives for all that it does.")]


def create(
    name: Name,
    role: Annotated[
        list[Role],
        Option(help="All may read. An approver also answers, and a submitter starts and stops runs. May be repeated."),
    ],
    tenant: Annotated[str | None, Option(metavar="NAME", help="The only tenant that it sees and acts as.")] = None,
) -> None:
    """Make a key, and print it. It is never shown again."""
    from agentq.client import checks, submission
    from agentq.store import api_keys

    try:
        checks.who(name)
    except agentq.InvalidInput:
        raise Stop(f"{name!r:.60} cannot name a key. Use a short, printable name, such as billing-service.") from None
    submission.Options.of({"tenant": tenant})
    with agentq.Client() as client:
        is_first = not api_keys.are_in_use(client._core.store)
        terminal.show(api_keys.create(client._core.store, name, "+".join(sorted(set(role))), tenant))
    terminal.note("Keep this key now: only its digest is stored. Send it as `Authorization: Bearer KEY`.")
    if is_first:
        terminal.note("It is this namespace's first, so from now on a server with no token asks for a key too.")


def list_keys(json: options.Json = False) -> None:
    """List the keys, with their roles and tenants."""
    from agentq.client.views import moment
    from agentq.store import api_keys

    with agentq.Client() as client:
        keys = api_keys.read_all(client._core.store)
    if json:
        shown = [
            key.model_dump(include={"name", "role", "tenant"}) | {"created_at": moment(key.created)} for key in keys
        ]
        terminal.show_json(shown)
    elif keys:
        rows = [(key.name, key.role, key.tenant or "(all)", phrases.moment(moment(key.created))) for key in keys]
        terminal.show_table(rows, ("NAME", "ROLE", "TENANT", "CREATED"))
    else:
        terminal.note("There are no keys. Make one with: agentq keys create NAME --role ROLE")


def revoke(name: Name) -> None:
    """Stop a key at once, with its open streams and viewer logins."""
    from agentq.store import api_keys

    with agentq.Client() as client:
        api_keys.revoke(client._core.store, name)
    terminal.show(f"Revoked the key {name!r}.")


COMMANDS: dict[str, Callable[..., None]] = {"create": create, "list": list_keys, "revoke": revoke}
