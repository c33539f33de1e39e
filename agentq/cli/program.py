"""Puts the commands together."""

import os
from collections.abc import Callable, Sequence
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

Commands = Sequence[Callable[..., None]]

_SECTIONS: dict[str, Commands] = {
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
_SEVERAL = "Several runs at once"
_BATCH: Commands = [batches.status, batches.results, batches.cancel, batches.retry, batches.top_up]
_THREAD: Commands = [threads.history, threads.append, threads.export, threads.delete]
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


def _group(commands: Commands) -> Typer:
    group = Typer(**_PLAIN)
    for command in commands:
        group.command()(command)
    return group


def _build() -> Typer:
    root = Typer(cls=_Root, callback=_main, **_PLAIN)
    for title, commands in _SECTIONS.items():
        for command in commands:
            # An answer or a result may be a negative number.
            lenient = {"ignore_unknown_options": command in (controls.answer, controls.complete)}
            root.command(rich_help_panel=title, context_settings=lenient)(command)
    root.add_typer(_group(_BATCH), name="batch", help="Follow and control a batch.", rich_help_panel=_SEVERAL)
    root.add_typer(
        _group(_THREAD), name="thread", help="Read, add to or delete a conversation.", rich_help_panel=_SEVERAL
    )
    for title, purpose, named in (
        ("keys", "Create, list or revoke the keys of the HTTP API and the viewer.", keys.COMMANDS),
        ("prices", "Show, set or refresh the models' prices.", prices.COMMANDS),
    ):
        group = Typer(**_PLAIN)
        for name, command in named.items():
            group.command(name)(command)
        root.add_typer(group, name=title, help=purpose, rich_help_panel="Operate")
    return root


program = _build()
