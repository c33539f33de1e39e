"""Webhooks in the Standard Webhooks form, sent only to the hosts that the operator allows."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit

from agentq.errors import InvalidInput
from agentq.settings import Settings
from agentq.store.records import RunRecord

_SECONDS = 10
# No user name, backslash or space: those are where URL parsers disagree about the host.
_URL = re.compile(r"https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?([/?][!-\[\]-~]{0,2000})?")


class Refused(InvalidInput):
    def __init__(self, message: str) -> None:
        super().__init__(message, "webhook")


def check(url: str, allowed: Sequence[str]) -> None:
    if not _URL.fullmatch(url):
        raise Refused("The webhook must be a plain http or https URL, with no user name or fragment.")
    parts = urlsplit(url)
    if not {parts.hostname, parts.netloc.lower()} & {host.lower() for host in allowed}:
        raise Refused(
            f"Webhooks to {parts.netloc} are not allowed. "
            "Add the host to the workers' webhook_hosts setting, and give them a webhook_secret."
        )


def deliver(settings: Settings, run: RunRecord, notice: str, url: str, about: Mapping[str, str]) -> None:
    """Raises unless the receiver answers 2xx. Every try of one notice has the same `webhook-id`."""
    import httpx2  # Slow to import, and a client only checks URLs.
    from standardwebhooks.webhooks import Webhook

    check(url, settings.webhook_hosts if settings.webhook_secret else ())
    assert settings.webhook_secret
    id, now = f"{run.id}-{notice}", datetime.now(UTC)
    data = {"id": run.id, "agent": run.agent, "tenant": run.tenant, "thread": run.thread, "metadata": run.metadata}
    if run.error and run.status == about["status"]:
        data["code"] = run.error.code
    body = json.dumps({"type": f"run.{about['status']}", "timestamp": now.isoformat(), "data": data | dict(about)})
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings.webhook_secret.get_secret_value()).sign(id, now, body),
    }
    with httpx2.stream("POST", url, content=body, headers=headers, timeout=_SECONDS, follow_redirects=False) as answer:
        if not answer.is_success:
            raise ConnectionError(f"the webhook's receiver answered {answer.status_code}")
