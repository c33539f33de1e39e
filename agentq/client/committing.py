"""Stores a run once Django's current transaction commits."""

from collections.abc import Mapping
from typing import Any

from agentq.client import files, submission
from agentq.errors import ConfigError, InvalidInput
from agentq.store import sealing, submitting
from agentq.store.store import Store


def submit(
    store: Store, agent: str, input: Any, options: Mapping[str, Any], run_id: str | None, using: str | None
) -> str:
    """Checks the job at once, while a refusal can still roll the transaction back. Gives the run's id."""
    try:
        from django.db import transaction
    except ImportError:
        raise ConfigError("submit_on_commit waits for a Django transaction, and Django is not installed.") from None
    checked = submission.Options.of(options)
    if checked.idempotency_key:
        raise InvalidInput(
            "With an idempotency_key, the run's id is not known before the commit. Leave the key out, or write "
            "transaction.on_commit(lambda: client.submit(...)).",
            "idempotency_key",
        )
    new = submission.build(submission.listing_for(store, agent, checked), input, checked, run_id=run_id)
    sealing.seal(store.settings, new.secrets)
    if checked.files:  # Now, since an upload that Django has received is closed by the time of a commit.
        files.upload(store, checked.files, [new])
    transaction.on_commit(lambda: submitting.submit(store, new), using)
    return new.run.id
