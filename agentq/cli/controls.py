"""The commands that change a run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import agentq
from agentq.cli import options, reading, terminal
from agentq.cli.exits import Code, Stop

if TYPE_CHECKING:
    from agentq.client.run import Run

ItemId = Annotated[str, Argument(metavar="ID", help="The pending item's id, which `agentq status` shows.")]


def approve(
    run: options.RunId,
    id: ItemId,
    arguments: Annotated[str | None, Option(metavar="JSON", help="Run the call with these instead.")] = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Let a tool call run."""
    from agentq.cli import inputs

    edited = None if arguments is None else inputs.parse(arguments, "--arguments")
    if arguments is not None and not isinstance(edited, dict):
        raise Stop("""--arguments takes a JSON object, as in '{"amount": 20}'.""")
    with _changing(run, f"Approved {id}.", json) as found:
        found.approve(id, edited, by=options.who(by))


def deny(
    run: options.RunId,
    id: ItemId,
    reason: Annotated[str, Option(metavar="TEXT", help="Given to the model.", show_default=False)] = "",
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Refuse a tool call."""
    with _changing(run, f"Denied {id}.", json) as found:
        found.deny(id, reason, by=options.who(by))


def answer(
    run: options.RunId,
    id: ItemId,
    value: Annotated[str, Argument(metavar="VALUE", help="Text, or JSON if the question takes no text.")],
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Answer a run's question."""
    from agentq.cli import inputs

    with _changing(run, f"Answered {id}.", json) as found:
        schemas = [item.schema for item in found.pending() if item.id == id]
        try:
            found.answer(id, inputs.value_of(value, schemas[0] if schemas else None, "The answer"), by=options.who(by))
        except agentq.Conflict:
            if schemas:
                raise
            # A closed question's schema is gone, so a repeated answer may have counted as JSON the first time.
            found.answer(id, inputs.value_of(value, {"not": {"type": "string"}}, "The answer"), by=options.who(by))


def pause(run: options.RunId, by: options.By = None, json: options.Json = False) -> None:
    """Stop a run and its child runs from starting steps."""
    with _changing(run, f"Paused. To go on: agentq resume {run}", json) as found:
        found.pause(by=options.who(by))


def resume(
    run: options.RunId,
    id: Annotated[str | None, Argument(metavar="ID", help="One interrupt. By default, all that are pending.")] = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Go on after a pause, or past an interrupt."""
    with _changing(run, "Resumed.", json) as found:
        if id is None and not found.info().paused and not any(item.kind == "interrupt" for item in found.pending()):
            problem = "The run is not at an interrupt, and is not paused."
            raise Stop(f"{problem} `agentq status {run}` shows where it is.", Code.CONFLICT)
        found.resume(id, by=options.who(by))


def complete(
    token: Annotated[str, Argument(metavar="TOKEN", help="The tool's ctx.callback_token.")],
    result: Annotated[str | None, Argument(metavar="RESULT", help="Text for the model, or - to read stdin.")] = None,
    error: Annotated[str | None, Option(metavar="TEXT", help="What went wrong, in place of a result.")] = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Give a deferred tool call its result."""
    from agentq.core import textfile

    if result is None and error is None:
        raise Stop("Give a result, or - to read it from stdin, or --error TEXT.")
    if result is not None and result.startswith("--") and result[2:3].isalpha():
        raise Stop(f"No such option: {result[:40]}. To send that as the result, pass it on stdin.")
    if result == "-":
        result = textfile.decode(sys.stdin.buffer.read(), "stdin")
    with agentq.Client() as client:
        accepted = client.complete(token, result, error=error, by=options.who(by))
    said = "Completed." if accepted else "The call already had another outcome, which stands."
    terminal.show(terminal.as_json({"accepted": accepted}) if json else said)


def cancel(run: options.RunId, by: options.By = None, json: options.Json = False) -> None:
    """End a run and its child runs."""
    with _changing(run, "Cancelled.", json) as found:
        if (status := found.cancel(by=options.who(by))) != "cancelled":
            raise Stop(f"The run had already {status}.", Code.CONFLICT)


def retry(
    run: options.RunId,
    max_steps: options.MaxSteps = None,
    secret: options.Secret = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Take a failed run up again at the step that failed."""
    with _changing(run, "Retrying.", json) as found:
        found.retry(max_steps=max_steps, secrets=options.secrets_of(secret), by=options.who(by))


def restart(run: options.RunId, by: options.By = None, json: options.Json = False) -> None:
    """Start a held node again on the new code, repeating its calls."""
    with _changing(run, "Restarted.", json) as found:
        found.restart(by=options.who(by))


def top_up(
    run: options.RunId,
    tokens: options.Tokens = None,
    usd: options.Usd = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Add to the budget that a run is under."""
    with _changing(run, "Topped up.", json) as found:
        found.top_up(options.budget_of(tokens, usd), by=options.who(by))


def fork(
    run: options.RunId,
    step: Annotated[str | None, Argument(metavar="STEP", help="Leave it out to list the run's steps.")] = None,
    input: Annotated[str | None, Option(metavar="JSON", help="Another input for the step: JSON, or else text.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Another model of the same provider.")] = None,
    secret: options.Secret = None,
    by: options.By = None,
    json: options.Json = False,
) -> None:
    """Start a new run from a step of another, and print its id."""
    with agentq.Client() as client:
        found = client.get(run)
        if step is not None:
            start = partial(found.fork, step, model=model, secrets=options.secrets_of(secret), by=options.who(by))
            return reading.show_started(_forked(start, input), json)
        steps = {event.step: event.node for event in found.events(follow=False) if event.type == "node_started"}
    if input is not None or model is not None:
        raise Stop(f"{'--model' if input is None else '--input'} needs a step. `agentq fork {run}` lists them.")
    if json:
        return terminal.show_json([{"step": step, "node": node} for step, node in steps.items()])
    return terminal.show_table(steps.items(), ("STEP", "NODE"))


def delete(run: options.RunId, by: options.By = None, json: options.Json = False) -> None:
    """Remove an ended run and its child runs."""
    with agentq.Client() as client:
        client.get(run).delete(by=options.who(by))
    terminal.show(terminal.as_json({"id": run, "deleted": True}) if json else f"Deleted the run {run}.")


def _forked(start: Callable[..., Run[Any]], input: str | None) -> Run[Any]:
    from agentq.cli import inputs

    if input is None:
        return start()
    if os.path.isfile(input) and os.path.splitext(input)[1]:
        raise Stop(
            f'--input takes the value itself, and {input} is a file. For its contents, write "$(cat FILE)". '
            """For its name, write that as JSON, as in '"notes.txt"'."""
        )
    try:
        return start(input=inputs.parse(input, "--input"))
    except (Stop, agentq.InvalidInput) as error:
        try:
            return start(input=input)
        except agentq.InvalidInput:
            raise error from None


@contextmanager
def _changing(run: str, done: str, json: bool) -> Iterator[Run[Any]]:
    with agentq.Client() as client:
        found = client.get(run)
        yield found
        terminal.show(terminal.as_json(found.info(), indent=2) if json else done)
