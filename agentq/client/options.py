"""The keywords that a submit takes, for type checkers and the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

from pydantic import SecretStr

from agentq.core.budget import Budget
from agentq.files.sources import Source
from agentq.store import submitting

Inputs = Mapping[str, Any] | Iterable[Any]


class _Options(TypedDict, total=False):
    idempotency_key: str | None
    """The same key again, for the same tenant, gives the first run. With another input it is a `Conflict`."""
    tenant: str | None
    """Whom the run is for. Threads, idempotency keys and long-term memory are kept apart by tenant."""
    metadata: Mapping[str, str] | None
    """Labels that the run's code can read, and that `runs()` can filter by."""
    start_at: datetime | timedelta | float | None
    """When it may start: a datetime with a time zone, or a time from now. A number is seconds."""
    deadline: datetime | timedelta | float | None
    """When it fails with `deadline_exceeded` if it has not ended, given as `start_at` is."""
    max_steps: int | None
    """How many node visits it may make, in place of the agent's own limit."""
    budget: Budget | None
    """A cap on its model calls, its child runs' included. For a batch it is one cap for all the items."""
    webhook: str | None
    """A URL that is told when it ends or needs a person. The workers' `webhook_hosts` must allow its host."""
    secrets: Mapping[str, str | SecretStr] | None
    """What its code reads as `ctx.secrets`. They are encrypted under `secrets_key`, and deleted when it ends."""
    files: Mapping[str, Source] | None
    """What its code reads as `ctx.files`: by name, bytes, a `Path` or an open file. A batch's items share them."""


class BatchOptions(_Options, total=False):
    """The keywords of `submit_many`."""

    on_progress: Callable[[int], object] | None
    """Is told how many items have been stored so far."""


class SubmitOptions(_Options, total=False):
    """The keywords of `submit`, `invoke` and `stream`."""

    thread: str | None
    """The conversation that it continues. A thread's runs take turns, and share one history."""
    if_busy: submitting.Busy | None
    """If its thread has unfinished runs: wait (`queue`), raise `Conflict` (`reject`), cancel them (`interrupt`), or
    join the one in progress at its next model request (`steer`), and then end as that run does."""
