"""The commands for someone who is writing an agent."""

import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import agentq
from agentq.cli import exits, files, options, reading, terminal
from agentq.cli.exits import Code, Stop

if TYPE_CHECKING:
    from agentq.operations.stranded import Findings

FIRST_AGENT = "agent.py"


def demo(
    directory: Annotated[
        Path | None,
        Argument(metavar="DIRECTORY", exists=True, file_okay=False, help="Default: agentq's own source."),
    ] = None,
    kill_worker: Annotated[bool, Option("--kill-worker", help="Kill a worker in mid-run, to show recovery.")] = False,
    model: Annotated[str | None, Option(metavar="NAME", help="Use this Claude model, with your key.")] = None,
) -> None:
    """Watch an agent survey a source tree on two workers."""
    from agentq.cli import demonstration

    demonstration.give((directory or Path(agentq.__file__).parent).resolve(), kill_worker, model)


def init(
    directory: Annotated[Path, Argument(metavar="DIRECTORY", file_okay=False, help="Made if missing.")] = Path(),
) -> None:
    """Write a first agent and its test."""
    import shlex
    from importlib.resources import files
    from importlib.util import find_spec

    names = (FIRST_AGENT, f"test_{FIRST_AGENT}")
    if taken := [str(path) for name in names if (path := directory / name).exists() or path.is_symlink()]:
        raise Stop(f"Nothing was written, so as to keep {' and '.join(taken)}. Name another directory.", Code.CONFLICT)
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        with (directory / name).open("xb") as file:
            file.write(files("agentq.cli").joinpath("templates", f"{name}.txt").read_bytes())
        terminal.show(f"Wrote {directory / name}")
    move = "" if directory == Path() else f"  cd {shlex.quote(str(directory))}\n"
    install = "" if find_spec("pytest") else "  pip install pytest\n"
    terminal.note(
        f"\nNext:\n{move}{install}"
        f"  pytest                                 # needs no key: its model is scripted\n"
        f'  agentq run {FIRST_AGENT} "Any A1 left?"     # needs ANTHROPIC_API_KEY, which can be in .env'
    )


def run(
    module: Annotated[str, Argument(metavar="MODULE", help="A file such as agent.py, or a module.")],
    input: options.Input = None,
    agent: options.AgentName = None,
    file: options.File = None,
    format: options.InputFormat = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    timeout: options.Timeout = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
    secret: options.Secret = None,
    upload: files.Upload = None,
    attach: files.Attach = None,
    download: files.Download = None,
    json: options.Json = False,
) -> None:
    """Run an agent once, on a private Redis, and print its answer."""
    from agentq.cli import asking, following, inputs, loading
    from agentq.cli.view import View

    exits.unwind_on_signals()
    app = loading.load(module)
    name = loading.agent_name(app, agent)
    schema = app.runtime.listing(name).input_schema
    item = inputs.read(
        input, file, schema, inputs.Hints(format=format, batch=False, encoding=encoding, decimal=decimal)
    )
    assert isinstance(item, inputs.Item)
    item.check(schema)
    given, value = files.given(upload, attach), files.with_attachments(item.value, attach)
    logging.lastResort = terminal.LogNotes(logging.WARNING)
    with app.local() as client:
        with terminal.stdout_kept_clear(), View(sys.stderr, quiet) as view:
            started = client.submit(name, value, secrets=options.secrets_of(secret), files=given)
            following.show(started, view, timeout, attend=lambda: asking.attend(started, view))
        files.keep_written(started.files, given, download)
        reading.show_ending(started, json)


def dev(
    module: options.Module = None,
    app: options.ModuleOption = None,
    workers: Annotated[int, Option(min=1, max=64, metavar="N", help="Worker processes.")] = 1,
    concurrency: options.Concurrency = None,
    flower: Annotated[bool, Option(help="Start Flower.")] = True,
    flower_port: Annotated[
        int | None, Option(min=1, max=65535, metavar="N", help="Default: 5555, or any that is free.")
    ] = None,
) -> None:
    """Run a private Redis, workers and Flower until Ctrl-C.

    Its data is kept in .agentq, and the other commands find it from this folder. MODULE defaults to agent.py.
    """
    from agentq.cli import development

    default = FIRST_AGENT if Path(FIRST_AGENT).is_file() else None
    target = options.module_of(module, app) if module or app else default
    development.keep_up(target, workers, concurrency, development.flower_port(flower_port) if flower else None)


def graph(
    module: options.Module = None,
    app: options.ModuleOption = None,
    agent: options.AgentName = None,
    json: options.Json = False,
) -> None:
    """Print an agent's graph as a Mermaid diagram."""
    from agentq.cli import loading
    from agentq.graph.drawing import mermaid

    loaded = loading.load(options.module_of(module, app))
    outline = loaded.runtime.listing(loading.agent_name(loaded, agent)).graph
    terminal.show(terminal.as_json(outline, indent=2) if json else mermaid(outline).rstrip())


def check(
    module: options.Module = None,
    app: options.ModuleOption = None,
    offline: Annotated[bool, Option("--offline", help="Check the code alone, without Redis.")] = False,
    strict: Annotated[bool, Option("--strict", help="Also fail if a suspended node may no longer fit.")] = False,
    json: options.Json = False,
) -> None:
    """Validate an app, and list the runs that it would or might strand."""
    from agentq.cli import loading
    from agentq.operations import stranded

    loaded = loading.load(options.module_of(module, app))
    names = list(loaded.runtime.listings)
    if not json:
        terminal.show(f"The app is valid. It hosts {', '.join(names)}.")
    try:
        found = None if offline else stranded.survey(loaded)
    except agentq.Unavailable as error:
        raise Stop(f"{error} To check the code alone, add --offline.", Code.UNAVAILABLE) from None
    if json:
        findings = {"stranded": found and found.stranded, "at_risk": found and found.at_risk}
        terminal.show_json({"agents": names, "versions": loaded.runtime.versions, **findings})
    elif found:
        _show_findings(found)
    raise Exit(Code.FAILED if found and (found.stranded or (strict and found.at_risk)) else Code.OK)


def _show_findings(found: "Findings") -> None:
    if found.stranded:
        terminal.show(f"It would strand {terminal.counted(len(found.stranded), 'unfinished run')}:")
        rows = [(item.run_id, item.agent, item.reason) for item in found.stranded]
        terminal.show_table(rows, ("RUN", "AGENT", "REASON"))
    elif not found.at_risk:
        terminal.show("It would strand no unfinished run.")
    if found.at_risk:
        terminal.show(
            f"{terminal.counted(len(found.at_risk), 'suspended node')} began on other code, and may no longer fit:"
        )
        terminal.show_table(
            [(item.run_id, item.agent, item.node, ", ".join(item.calls)) for item in found.at_risk],
            ("RUN", "AGENT", "NODE", "CALLS SO FAR"),
        )
        terminal.note(
            "Each goes on if it still makes these calls in this order, however its prompts and questions are worded. "
            "If not, it is held, and `agentq restart RUN` starts it again."
        )
