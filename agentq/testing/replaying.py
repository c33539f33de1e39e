"""Makes a test of a past run."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from agentq.agent import Agent
from agentq.app import App
from agentq.client import files as given_files
from agentq.client import inspection
from agentq.client.run import Run
from agentq.core import textfile
from agentq.core.codec import Json, notes
from agentq.core.secrets import Given, checked
from agentq.errors import ConfigError, InvalidInput, choices
from agentq.files.sources import Source
from agentq.local.session import Session
from agentq.settings import Settings
from agentq.store import calling, catalogue, runs, submitting
from agentq.store.schema import Status
from agentq.store.store import Store
from agentq.store.texts import Packer
from agentq.testing.harness import PATIENCE, blueprints_of
from agentq.testing.past_runs import PastRun
from agentq.testing.player import Player

_LOOK_SECONDS = 0.01
_INHERITED = "inherited"


def replay(
    app: App | Agent[Any] | Sequence[App | Agent[Any]],
    export: Mapping[str, Any] | str | PathLike[str],
    *,
    secrets: Given | None = None,
    files: Mapping[str, Source] | None = None,
    timeout: float = PATIENCE,
) -> Any:
    """Runs today's code against a past run's replies, tool results and people's answers, and gives its output.

    It calls no model and no tool, and waits for no person and no sleep. Child runs are replayed too, and `ctx.once`
    and `ctx.memory` give what they gave then.

        def test_the_refund_of_order_17_still_goes_through():
            assert replay(app, "tests/runs/refund-17.json").startswith("Refunded")

    Args:
        app: The app, or the agent, or a list of those.
        export: What `run.export()` gave, or the path of a file from `agentq export`.
        secrets: For nodes and prompts that read `ctx.secrets`. Any value of six characters or more will do.
        files: Those that nodes read and no node writes, as for `submit`. An export has no file's bytes.
        timeout: Seconds for the whole replay.

    Raises:
        AssertionError: With a diff, at the first request, tool call or question that differs from the record. Also
            if today's code leaves out a model call or a tool call.
        RunFailed: The run failed, as the past one may have.
        InvalidInput: It is not the export of a run, the run is a steer that joined another, or version 0.1 made it.
    """
    __tracebackhide__ = True
    document = export if isinstance(export, Mapping) else _read(export)
    past = PastRun(document)
    if joined := document.get("joined"):
        raise InvalidInput(f"This is a steer that joined the run {joined}. Export and replay that run.", "export")
    blueprints, settings = blueprints_of(app if isinstance(app, Sequence) else [app], {})
    # A memory store of the user's own would be written to, and nothing is spent.
    agents = {agent.name: replace(agent, memory=None, budget=None) for agent in blueprints}
    if past.agent not in agents:
        raise ConfigError(
            f"The export is of the agent {past.agent!r}, which is not here. {choices(past.agent, agents)}"
        )
    private = Settings(**settings).model_copy(update={"archive_url": None, "files_url": None})
    with closing(Session(agents.values(), private)) as session:
        store = session.client._core.store
        player = session.runtime.playback = Player(store, past)
        new = _submission(store, past, document, secrets)
        with given_files.uploaded(store, given_files.checked(files), [new]):
            submitting.submit(store, new)
        last_agent = agents.get(document["agent"], agents[past.agent])
        run = session.client.get(past.id, output=last_agent.graph.finish.output.annotation)
        if not (problem := _follow(run, player, timeout)):
            output = run.result()
            if not (problem := player.left_over()):
                return output
    if document.get("files") and not files:
        problem += "\nThe recorded run had files, and this replay was given none. If its nodes read them, pass files=."
    raise AssertionError(problem)


def _read(path: object) -> Json:
    if not isinstance(path, str | PathLike) or str(path).lstrip().startswith("{"):
        raise InvalidInput("Pass an export as the dict that `run.export()` gives, or as the path of a file.", "export")
    text = textfile.decode(Path(path).read_bytes(), str(path))
    try:
        return from_json(text)
    except ValueError as error:
        raise InvalidInput(f"{path} is not JSON: {error}. Write it with `agentq export RUN`.", "export") from None


def _submission(
    store: Store, past: PastRun, export: Mapping[str, Json], secrets: Given | None
) -> submitting.Submission:
    """The past run as it began. What its thread had said is staged as a fork's history is."""
    start = past.record.start
    run = catalogue.read(store, past.agent).new_run(past.id, tenant=export["tenant"], metadata=export["metadata"])
    run.thread, run.max_steps = export["thread"], past.record.max_steps
    if start.history:
        pack, run.head = Packer(), _INHERITED
        entry = f"- + {pack([message.model_dump(exclude_none=True) for message in start.history])}"
        calling.stage(store, run_id=run.id, is_fork=True, history={_INHERITED: entry}, texts=pack.texts)
    new = submitting.Submission(run, start.input["json"], input_notes=notes(start.input), secrets=checked(secrets))
    if cursor := start.cursor:
        scope = cursor["scope"] | {"head": run.head}
        new.cursor = cursor | {"phase": "before", "scope": scope, "children": cursor["children"] - 1}
    return new


def _follow(run: Run[Any], player: Player, timeout: float) -> str | None:
    """Waits for the run's end, or gives the reason why it will not come."""
    give_up = time.monotonic() + timeout
    while not (record := run._record()).status.ended and not player.difference:
        if record.status is Status.WAITING:
            waits = {wait.code: wait.reason for wait in inspection.waits(run._store, record)}
            if "person" in waits:  # Only an interrupt comes this far.
                run.resume()
            elif "misfit" in waits:
                raise ConfigError(f"The replay cannot go on, since it is {waits['misfit']}")
            elif player.ran_out and "paused" in waits and _is_at_rest(run):
                return player.ran_out
        if time.monotonic() > give_up:
            reasons = "; ".join(run.info().waiting_for) or "a node"
            raise TimeoutError(f"The replay did not end within {timeout:g} s. It waits for {reasons}.")
        time.sleep(_LOOK_SECONDS)
    return player.difference


def _is_at_rest(run: Run[Any]) -> bool:
    """Whether all steps of its tree wait for others, or have been stopped at the end of the record."""
    found = [step for _, step in runs.open_steps(run._store, run._record()) if step.kind != "notice"]
    return bool(found) and all(step.state == "blocked" or step.wait_code == "paused" for step in found)
