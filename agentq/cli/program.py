"""Puts the commands together."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

from agentq.cli import (
    accounts,
    authoring,
    batches,
    controls,
    files,
    keys,
    prices,
    reading,
    record,
    services,
    submitting,
    terminal,
    threads,
)
from agentq.cli.exits import Stop

_SECTIONS: dict[str, Sequence[Callable[..., None]]] = {
    "Write agents": [authoring.demo, authoring.init, authoring.run, authoring.dev, authoring.graph, authoring.check],
    "Start and follow runs": [
        submitting.submit, reading.status, reading.result, reading.watch, reading.runs, reading.history,
        record.steps, record.model_calls, reading.export, files.files, reading.agents, batches.batches, threads.threads,
    ],
    "Control a run": [
        controls.approve, controls.deny, controls.answer, controls.pause, controls.resume, controls.cancel,
        controls.retry, controls.restart, controls.complete, controls.top_up, controls.fork, controls.delete,
    ],
    "Operate": [
        services.worker, services.serve, services.flower, services.doctor, accounts.usage, accounts.erase,
        accounts.removals,
    ],
}  # fmt: skip
_GROUPS = (
    ("batch", "Several runs at once", "Follow and control a batch.", batches.COMMANDS),
    ("thread", "Several runs at once", "Read, add to or delete a conversation.", threads.COMMANDS),
    ("keys", "Operate", "Create, list or revoke the keys of the HTTP API and the viewer.", keys.COMMANDS),
    ("prices", "Operate", "Show, set or refresh the models' prices.", prices.COMMANDS),
)
# Rich's help takes longer to import than all the rest, and would read brackets in messages as markup.
_PLAIN: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "add_completion": False,
    "no_args_is_help": True,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 120},
}


class _Root(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # Typer does not export the class for an unknown option.
            if (flag := getattr(error, "option_name", None)) in ("--redis-url", "--namespace"):
                raise Stop(
                    f"{flag} goes before the command: agentq {flag} VALUE {ctx.invoked_subcommand} ..."
                ) from None
            raise

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            title = getattr(command, "rich_help_panel", "")
            sections.setdefault(title, []).append((f"{name:11}", command.get_short_help_str(100)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.show(f"agentq {version('agentq-celery')}")
        raise Exit


def _main(
    redis_url: Annotated[str | None, Option(metavar="URL", help="In place of AGENTQ_REDIS_URL.")] = None,
    namespace: Annotated[str | None, Option(metavar="NAME", help="In place of AGENTQ_NAMESPACE.")] = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Durable, distributed LLM agents on Celery and Redis."""
    # As variables they also reach the user's App and the processes that a command starts.
    given = {"AGENTQ_REDIS_URL": redis_url, "AGENTQ_NAMESPACE": namespace}
    os.environ.update({name: value for name, value in given.items() if value})


def _group(commands: Mapping[str, Callable[..., None]]) -> Typer:
    group = Typer(**_PLAIN)
    for name, command in commands.items():
        group.command(name)(command)
    return group


def _build() -> Typer:
    root = Typer(cls=_Root, callback=_main, **_PLAIN)
    for title, commands in _SECTIONS.items():
        for command in commands:
            # An answer or a result may be a negative number.
            lenient = {"ignore_unknown_options": command in (controls.answer, controls.complete)}
            root.command(rich_help_panel=title, context_settings=lenient)(command)
    for name, title, purpose, named in _GROUPS:
        root.add_typer(_group(named), name=name, help=purpose, rich_help_panel=title)
    return root


program = _build()
