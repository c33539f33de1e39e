"""Checks a job and makes a run of it. Every door goes through here."""

import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from agentq.client import files
from agentq.core import limits, payloads, secrets
from agentq.core.budget import Budget, measures
from agentq.core.codec import Json, digest, notes
from agentq.engine.notices import webhooks
from agentq.errors import InvalidInput, choices, describe
from agentq.llm.openings import opening_message
from agentq.store import catalogue, prices, submitting
from agentq.store.catalogue import Listing
from agentq.store.records import millis
from agentq.store.schema import limit
from agentq.store.store import Store
from agentq.store.submitting import Busy, Submission

Key = Annotated[str, StringConstraints(min_length=1, max_length=limits.KEY_LENGTH)]
Note = Annotated[str, StringConstraints(max_length=1024)]
Seconds = Annotated[float, Field(ge=0, le=limits.SECONDS)]


def _no_number(value: Any) -> Any:
    """Pydantic would read a number that is out of range for seconds as a Unix time."""
    if isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch(r"[-+0-9.eE]+", value)):
        raise ValueError("a number is seconds from now")
    return value


When = Seconds | Annotated[AwareDatetime | timedelta, BeforeValidator(_no_number)]
"""A moment, or a time from now. A number is seconds."""
_WHEN = "must be seconds from now (up to ten years), a timedelta, or a datetime with a time zone"


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    idempotency_key: Key | None = None
    tenant: Key | None = None
    thread: Key | None = None
    if_busy: Busy = "queue"
    metadata: Annotated[dict[Key, Note], Field(max_length=limits.METADATA_ENTRIES)] = {}
    start_at: When | None = None
    deadline: When | None = None
    max_steps: Annotated[int, Field(ge=1, le=10**9)] | None = None
    budget: Budget | None = None
    webhook: str | None = None
    secrets: Any = Field(None, repr=False)
    files: Any = Field(None, repr=False)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        for name in fields.keys() - cls.model_fields.keys():
            raise InvalidInput(f"There is no option {name[:100]!r}. {choices(name[:100], cls.model_fields)}", name)
        fields = {**fields, "secrets": secrets.checked(fields.get("secrets"))}
        fields["files"] = files.checked(fields.get("files"))
        try:
            return cls.model_validate({name: value for name, value in fields.items() if value is not None})
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            problem = f"{field} {_WHEN}" if field in ("start_at", "deadline") else describe(error)
            raise InvalidInput(f"{problem.rstrip('.')}.", field) from None


def submit(
    store: Store,
    agent: str,
    input: Any,
    options: Mapping[str, Any],
    run_id: str | None = None,
    target: dict[str, Json] | None = None,
    by: str | None = None,
) -> str:
    """Checks one job, stores its run and gives the run's id. `target` is one more party to tell when it ends."""
    checked = Options.of(options)
    new = build(listing_for(store, agent, checked), input, checked, run_id=run_id)
    new.run.submitted_by = by
    new.targets += [target] if target else []
    with files.uploaded(store, checked.files, [new]):
        return submitting.submit(store, new)[0]


def listing_for(store: Store, agent: str, options: Options) -> Listing:
    """Raises `InvalidInput` if the runs would have a budget in dollars that their workers cannot keep."""
    listing = catalogue.read(store, agent)
    caps = measures(options.budget) if options.budget else listing.budget or {}
    if "microdollars" in caps and (gaps := prices.gaps(store, listing)):
        raise InvalidInput(gaps[0].refusal, "budget")
    return listing


def build(
    listing: Listing,
    input: Any,
    options: Options,
    *,
    run_id: str | None = None,
    batch: str | None = None,
    key: str | None = None,
) -> Submission:
    """In a batch, `options.budget` is one cap for all of its items."""
    from agentq.core import telemetry  # OpenTelemetry is slow to import, and reading runs does not need it.

    if run_id is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,128}", run_id):
        raise InvalidInput(f"{run_id[:130]!r} cannot be a run's id. Use up to 128 letters, digits, '_' or '-'.", "id")
    sent = payloads.sent(input, listing.input_schema, "input")
    input = sent["json"]
    if options.webhook is not None:
        webhooks.check(options.webhook, listing.webhook_hosts)
    budget = measures(options.budget) if options.budget else None
    run = listing.new_run(
        run_id,
        tenant=options.tenant,
        thread=options.thread,
        metadata=options.metadata,
        batch=batch,
        key=key,
        fingerprint=digest(listing.name, _sorted(input), options.thread),
        idempotency=options.idempotency_key and digest(options.tenant, options.idempotency_key, size=16),
        budgets={limit("batch_budget", batch): True} if batch and budget else {},
        trace=telemetry.carrier(),
        repeatable=run_id is not None and batch is None,
    )
    start_after, deadline_after = _from_now(options.start_at, "start_at"), _from_now(options.deadline, "deadline")
    if start_after and deadline_after is not None and deadline_after <= start_after:
        raise InvalidInput("deadline must come after start_at. Both count from now.", "deadline")
    run.max_steps = options.max_steps or run.max_steps
    steers = options.if_busy == "steer"
    if steers and start_after is not None:
        raise InvalidInput('A message with if_busy="steer" joins a run at once, so it takes no start_at.', "start_at")
    return Submission(
        run,
        input,
        targets=[{"kind": "webhook", "url": options.webhook}] if options.webhook else [],
        busy=options.if_busy,
        budget=listing.budget if batch else budget or listing.budget,
        batch_budget=budget if batch else None,
        start_after=start_after,
        deadline_after=deadline_after,
        input_notes=notes(sent),
        secrets=options.secrets or secrets.NONE,
        opening=opening_message(input, listing.input_schema, run.id, steers) if options.thread else None,
    )


def _sorted(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _sorted(value[name]) for name in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _from_now(when: float | datetime | timedelta | None, field: str) -> int | None:
    if when is None:
        return None
    if isinstance(when, datetime):
        when = when.timestamp() - time.time()
    seconds = when.total_seconds() if isinstance(when, timedelta) else when
    if seconds > limits.SECONDS:
        raise InvalidInput(f"{field} is more than ten years away.", field)
    return millis(max(seconds, 0))
