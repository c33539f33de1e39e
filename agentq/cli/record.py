"""The commands that show what happened inside a run."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import agentq
from agentq.cli import options, phrases, reading, terminal
from agentq.core.money import dollars

if TYPE_CHECKING:
    from datetime import datetime

    from agentq.client.model_calls import ModelCall
    from agentq.client.steps import Step


def steps(
    run: options.RunId,
    step: Annotated[str | None, Argument(metavar="STEP", help="Show this step whole, with its tracebacks.")] = None,
    json: options.Json = False,
) -> None:
    """List a run's steps and their attempts, and who controlled it."""
    from agentq.client import controls

    with agentq.Client() as client:
        found = client.get(run)
        listed = found.steps()
        used = [] if json or step else controls.used(found.events(follow=False))
    if step is not None:
        for chosen in (item for item in listed if item.id == step):
            return terminal.show_json(chosen) if json else _show_step(chosen)
        raise agentq.NotFound(f"The run {run} has no step {step[:100]!r}. `agentq steps {run}` lists them.")
    if json:
        return terminal.show_json(listed)
    rows = [row for item in listed for row in _rows(item)]
    terminal.show_table(rows, ("STEP", "KIND", "NAME", "ATTEMPT", "STATUS", "TIME", "WORKER", "ERROR"))
    if used:
        terminal.show()
        terminal.show_table(
            [(phrases.moment(use.time), use.by or "-", use.what) for use in used], ("WHEN", "WHO", "DID")
        )
    return None


def model_calls(
    run: options.RunId,
    number: Annotated[int | None, Argument(metavar="NUMBER", help="Show this call's request and reply.")] = None,
    json: options.Json = False,
) -> None:
    """List a run's model calls, or show what one was sent."""
    with agentq.Client() as client:
        calls = client.get(run).model_calls()
    if number is None and json:
        return terminal.show_json(calls)
    if number is None:
        rows = [
            (
                *(call.number, call.step, call.node, call.model, _took(call.started_at, call.ended_at)),
                *(f"{call.usage.input_tokens:,}", f"{call.usage.output_tokens:,}"),
                "-" if call.cost_usd is None else dollars(call.cost_usd),
                call.error.code if call.error else call.reply.stop_reason if call.reply else "",
            )
            for call in calls
        ]
        return terminal.show_table(rows, ("CALL", "STEP", "NODE", "MODEL", "TIME", "IN", "OUT", "COST", "ENDED"))
    if not 1 <= number <= len(calls):
        raise agentq.NotFound(f"The run {run} has no model call {number}. It has made {len(calls):,}.")
    call = calls[number - 1]
    return terminal.show_json(dict(call) | {"request": call.request}) if json else _show_call(call)


def _rows(step: Step) -> list[tuple[object, ...]]:
    named = step.id, step.kind, step.name
    return [
        (*named, it.number, it.status, _took(it.started_at, it.ended_at), it.worker or "", it.error or "")
        for it in step.attempts
    ] or [(*named, "", step.status, "", "", "")]


def _show_step(step: Step) -> None:
    reading.show_fact("step", f"{step.id}, the {step.kind} {step.name}")
    reading.show_fact("status", step.status)
    reading.show_fact("answered by", step.answered_by)
    _show_text("arguments", step.arguments and terminal.as_json(step.arguments))
    _show_text("result", step.result and step.result.text)
    for attempt in step.attempts:
        where = f" on {attempt.worker}" if attempt.worker else ""
        reading.show_fact(f"attempt {attempt.number}", f"{phrases.moment(attempt.started_at)}{where}: {attempt.status}")
        _show_text("", attempt.traceback or attempt.error)


def _show_call(call: ModelCall) -> None:
    reading.show_fact("model", call.model)
    reading.show_fact("step", f"{call.step}, attempt {call.attempt}, at {call.node}")
    reading.show_fact("tokens", f"{call.usage.input_tokens:,} in, {call.usage.output_tokens:,} out")
    if not (request := call.request):
        terminal.note("Its request is not on record. Version 0.1 kept none.")
    else:
        reading.show_fact("max tokens", request.max_tokens)
        reading.show_fact("effort", request.effort)
        reading.show_fact("tools", ", ".join(tool.name for tool in request.tools))
        _show_text("output", request.output_schema and terminal.as_json(request.output_schema))
        _show_text("system", request.system)
        terminal.show("\nRequest")
        reading.show_history(list(request.messages), json=False)
    if call.reply:
        terminal.show(f"\nReply ({terminal.one_line(call.reply.stop_reason)})")
        reading.show_history([call.reply.message], json=False)
    _show_text("error", call.error and f"{call.error.code}: {call.error.message}")


def _show_text(name: str, text: object) -> None:
    """Indented, so that no text can pass for another fact."""
    if text:
        terminal.show(f"{name:13}{textwrap.indent(terminal.clean(str(text)).rstrip(), ' ' * 13)[13:]}")


def _took(began: datetime, ended: datetime | None) -> str:
    return terminal.duration((ended - began).total_seconds()) if ended else ""
