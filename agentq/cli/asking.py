"""Puts a local run's questions to the person at the terminal."""

import os
import sys
from typing import Any

from agentq.cli import inputs, phrases, terminal
from agentq.cli.exits import Code, Stop
from agentq.cli.view import View
from agentq.client.run import Run
from agentq.client.views import Pending
from agentq.errors import Conflict, InvalidInput
from agentq.store import runs

_ELSEWHERE = "Run it on a terminal, or use `agentq dev` and `agentq submit`, where it can wait for an answer."


def attend(run: Run[Any], view: View) -> None:
    """Nobody else can reach this run, so whatever it waits for must be settled here."""
    for item in run.pending():
        if not (os.isatty(0) and os.isatty(2)):
            raise Stop(f"The run needs a person. {phrases.request(item)}\n{_ELSEWHERE}", Code.NEEDS_PERSON)
        with view.paused():
            terminal.note(phrases.request(item))
            while not _settled(run, item):
                pass
    info = run.info()
    if info.status == "waiting" and any(budget._is_spent for budget in info.budgets) and _waits_for_budget(run):
        raise Stop(
            "The run has spent its budget. Raise the agent's, or use `agentq dev` and `agentq submit`, "
            "where it can wait for `agentq top-up`.",
            Code.NEEDS_PERSON,
        )


def _waits_for_budget(run: Run[Any]) -> bool:
    store = run._core.store
    return any(step.wait_code == "budget" for _, step in runs.open_steps(store, runs.load(store, run.id)))


def _settled(run: Run[Any], item: Pending) -> bool:
    try:
        if item.kind == "approval":
            return _decide(run, item)
        if item.kind == "interrupt":
            _typed("Press Enter to go on, or Ctrl-C to stop. ")
            run.resume(item.id)
        else:
            _answer(run, item)
    except Conflict:
        terminal.note("That came too late: the run no longer waits for it.")
    except (InvalidInput, Stop) as error:
        if isinstance(error, Stop) and error.code is Code.NEEDS_PERSON:
            raise
        terminal.note(f"{error} It must fit {terminal.as_json(item.schema)}")
        return False
    return True


def _decide(run: Run[Any], item: Pending) -> bool:
    match _typed("Run it? [y]es, [n]o, [e]dit the arguments: ").strip().lower():
        case "y" | "yes":
            run.approve(item.id)
        case "n" | "no":
            run.deny(item.id, _typed("A reason for the model, if any: "))
        case "e" | "edit":
            arguments = inputs.parse(_typed("The arguments, as a JSON object: "), "The arguments")
            if not isinstance(arguments, dict):
                raise Stop("That is not a JSON object.")
            run.approve(item.id, arguments)
        case _:
            return False
    return True


def _answer(run: Run[Any], item: Pending) -> None:
    if (item.schema or {}).get("type") == "boolean":
        text = _typed("[y]es or [n]o: ").strip().lower()
        text = {"y": "true", "yes": "true", "n": "false", "no": "false"}.get(text, text)
    else:
        text = _typed("Answer: ")
    run.answer(item.id, inputs.value_of(text, item.schema, "The answer"))


def _typed(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    if line := sys.stdin.readline():
        return line.removesuffix("\n")
    raise Stop("The run needs a person, and the input has ended.", Code.NEEDS_PERSON)
