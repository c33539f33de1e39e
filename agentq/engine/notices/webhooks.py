"""Webhooks in the Standard Webhooks form, sent only to the hosts that the operator allows."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import urlsplit

from agentq.core import retry_after
from agentq.core.codec import Json
from agentq.errors import AgentqError, InvalidInput
from agentq.settings import Settings
from agentq.store.schema import RunRecord

TRY_SECONDS = 10
# No user name, backslash or space: those are where URL parsers disagree about the host.
_URL = re.compile(r"https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?([/?][!-\[\]-~]{0,2000})?")


class Refused(InvalidInput):
    """This URL is not one that webhooks may go to."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "webhook")


class Undelivered(AgentqError):
    """A try failed. `retry_after` is how many seconds the receiver asked to be left alone."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Gone(AgentqError):
    """The receiver wants no more."""


def check(url: str, allowed: Sequence[str]) -> None:
    """Raises `Refused` unless the URL is plain, and its host is among `allowed`."""
    parts = None
    with suppress(ValueError):  # What it has in brackets is no address.
        parts = urlsplit(url) if _URL.fullmatch(url) else None
    if parts is None:
        raise Refused(
            "The webhook must be a plain http or https URL, with no user name or fragment, "
            "and at most 2,000 characters after its host."
        )
    if not {parts.hostname, parts.netloc.lower()} & {host.lower() for host in allowed}:
        raise Refused(
            f"Webhooks to {parts.netloc} are not allowed. "
            "Add the host to the workers' webhook_hosts setting, and give them a webhook_secret."
        )


def deliver(settings: Settings, run: RunRecord, notice: str, url: str, about: Mapping[str, Json]) -> None:
    """Makes one try. Every try of one notice has the same `webhook-id` and the same body.

    Raises `Refused`, `Gone` or `Undelivered` unless the receiver answers 2xx. Their messages name the host alone.
    """
    # These are slow to import, and a client only checks URLs.
    from standardwebhooks.webhooks import Webhook

    from agentq.engine.notices import posting

    secrets = settings.webhook_secret.get_secret_value().split() if settings.webhook_secret else []
    check(url, settings.webhook_hosts if secrets else ())
    id, now, body = f"{run.id}-{notice}", datetime.now(UTC), _body(run, about)
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(secret).sign(id, now, body) for secret in secrets),
    }
    receiver = f"the receiver at {urlsplit(url).netloc}"
    try:
        answer = posting.post(url, body, headers, TRY_SECONDS)
    except ConnectionError as error:
        raise Undelivered(f"{receiver} {error}") from None
    if answer.status_code == HTTPStatus.GONE:
        raise Gone(f"{receiver} answered 410, so it wants no more")
    if not answer.is_success:
        pause = retry_after.seconds(answer.headers.get("retry-after", ""))
        raise Undelivered(f"{receiver} answered {answer.status_code}", pause)


def _body(run: RunRecord, about: Mapping[str, Json]) -> str:
    kind = about.get("type", f"run.{about['status']}")
    data = {"id": run.id, "agent": run.agent, "tenant": run.tenant, "metadata": run.metadata, "batch": run.batch}
    # A batch's notice is a step of one of its items.
    data |= {"id": run.batch} if kind.startswith("batch.") else {"key": run.key, "thread": run.thread}
    # A notice that an earlier version stored has no time and no code, so the run's record stands in.
    is_current = run.status == about["status"]
    event: dict[str, Json] = {"at": (is_current and run.ended) or run.started or run.created, **about}
    if run.error and is_current and "at" not in about:
        event["code"] = run.error.code
    happened = datetime.fromtimestamp(event.pop("at") / 1000, UTC).isoformat(timespec="microseconds")
    event.pop("type", None)
    if kind == "batch.finished":
        event.setdefault("cost_usd", None)  # A model's price is not known.
    return json.dumps({"type": kind, "timestamp": happened, "data": data | event})
