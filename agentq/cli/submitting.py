"""`agentq submit`: one run, or a batch."""

from __future__ import annotations

import uuid
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import agentq
from agentq.cli import batches, files, options, reading, terminal
from agentq.cli.exits import Code, Stop

if TYPE_CHECKING:
    from agentq.cli.inputs import Item, Schema
    from agentq.client.batch import Batch
    from agentq.client.client import Client


class IfBusy(StrEnum):
    QUEUE = "queue"
    REJECT = "reject"
    INTERRUPT = "interrupt"
    STEER = "steer"


class WhenSpent(StrEnum):
    WAIT = "wait"
    FAIL = "fail"


def submit(
    agent: Annotated[str, Argument(metavar="AGENT", help="The agent's name.")],
    input: options.Input = None,
    file: options.File = None,
    format: options.InputFormat = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="The CSV column that is each item's whole input.")
    ] = None,
    batch: Annotated[bool | None, Option("--batch/--single", help="Whether the input is many items or one.")] = None,
    key: Annotated[str | None, Option(metavar="FIELD", help="The field or column with each item's key.")] = None,
    wait: Annotated[bool, Option("--wait", "-w", help="Wait, and print the output in place of the id.")] = False,
    timeout: options.Timeout = None,
    idempotency_key: Annotated[str | None, Option(metavar="KEY", help="The same key gives the same run.")] = None,
    tenant: options.Tenant = None,
    thread: Annotated[str | None, Option(metavar="NAME", help="The conversation to continue.")] = None,
    if_busy: Annotated[IfBusy | None, Option(help="If the thread has a run. Default: queue.")] = None,
    metadata: options.Metadata = None,
    start_at: Annotated[str | None, Option(metavar="WHEN", help="As in 15m, or 2030-01-31T09:00Z.")] = None,
    deadline: Annotated[str | None, Option(metavar="WHEN", help="When it fails if it has not ended.")] = None,
    max_steps: options.MaxSteps = None,
    budget_tokens: Annotated[int | None, Option(metavar="N", help="A cap. A batch shares one.")] = None,
    budget_usd: Annotated[float | None, Option(metavar="DOLLARS", help="A cap. A batch shares one.")] = None,
    when_spent: Annotated[WhenSpent | None, Option(help="Once that budget is spent. Default: wait.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Told when a run or batch ends or waits.")] = None,
    secret: options.Secret = None,
    upload: files.Upload = None,
    attach: files.Attach = None,
    json: options.Json = False,
) -> None:
    """Enqueue a run or a batch, and print its id."""
    from agentq.cli import inputs

    if timeout is not None and not wait:
        raise Stop("--timeout bounds --wait. To bound the run itself, use --deadline.")
    given: dict[str, Any] = {
        "idempotency_key": idempotency_key,
        "tenant": tenant,
        "thread": thread,
        "if_busy": if_busy and if_busy.value,
        "metadata": options.metadata_of(metadata),
        "start_at": options.time_of(start_at, "--start-at"),
        "deadline": options.time_of(deadline, "--deadline"),
        "max_steps": max_steps,
        "budget": _budget(budget_tokens, budget_usd, when_spent),
        "webhook": webhook,
        "secrets": options.secrets_of(secret),
        "files": files.given(upload, attach),
    }
    with agentq.Client() as client:
        schema = _input_schema(client, agent)
        batch = True if batch is None and (key or column) else batch
        hints = inputs.Hints(format=format, batch=batch, key=key, column=column, encoding=encoding, decimal=decimal)
        found = inputs.read(input, file, schema, hints)
        if isinstance(found, list):
            if attach:
                raise Stop("--attach is for one run. A batch's items share the files that --upload gives.")
            submitted = _submit_batch(client, agent, inputs.keyed(found, key), schema, given)
            if wait:
                batches.show_results(submitted, timeout, json)
            elif json:
                batches.show_status(submitted, json)
            else:
                terminal.show(submitted.id)
            return
        found.check(schema)
        run = client.submit(agent, files.with_attachments(found.value, attach), **given)
        if wait:
            terminal.note(f"Submitted the run {run.id}.")
            reading.show_result(run, timeout, json)
        else:
            reading.show_started(run, json)


def _budget(tokens: int | None, usd: float | None, when_spent: WhenSpent | None) -> agentq.Budget | None:
    if tokens is not None or usd is not None:
        return agentq.Budget(tokens=tokens, usd=usd, when_spent="fail" if when_spent is WhenSpent.FAIL else "wait")
    if when_spent:
        raise Stop("--when-spent needs a budget. Add --budget-tokens or --budget-usd.")
    return None


def _input_schema(client: Client, agent: str) -> Schema:
    from agentq.errors import choices

    schemas = {item.name: item.input_schema for item in client.agents()}
    if agent not in schemas:
        hint = (
            "" if schemas else " No worker has started here yet: run `agentq worker -A MODULE` or `agentq dev MODULE`."
        )
        raise Stop(f"No agent is named {agent[:100]!r}. {choices(agent[:100], schemas)}{hint}", Code.NOT_FOUND)
    return schemas[agent]


def _submit_batch(
    client: Client, agent: str, items: dict[str, Item], schema: Schema, given: dict[str, Any]
) -> Batch[Any]:
    from agentq.cli.progress import progress_bar

    # With a key, a submit that is cut short can be completed.
    key = given["idempotency_key"] = given["idempotency_key"] or uuid.uuid4().hex
    values = {name: item.value for name, item in items.items()}
    try:
        with progress_bar("Submitting", len(items)) as advance:
            batch: Batch[Any] = client.submit_many(agent, values, on_progress=advance, **given)
    except agentq.InvalidInput:
        for item in items.values():
            item.check(schema)
        raise
    except (agentq.Unavailable, KeyboardInterrupt, SystemExit):
        terminal.note(f"Some items may be stored. To add only the rest, submit again with --idempotency-key {key}")
        raise
    terminal.note(f"Submitted {terminal.counted(len(items), 'run')}. Follow them: agentq batch results {batch.id}")
    return batch
