"""What a step adds to its run's record of model calls. All of it rides with commits that the step makes anyway."""

from agentq.core.codec import Json
from agentq.engine.attempt import Attempt
from agentq.errors import ModelError, RunFailed, describe, encodable
from agentq.llm.model import ModelRequest
from agentq.store import requests
from agentq.store.records import NewEvent
from agentq.store.schema import Private


def started(attempt: Attempt, request: ModelRequest, **more: Json) -> None:
    """Emits `model_started`, with the request that is about to be sent."""
    with attempt.progress() as progress:
        follows_a_bill = bool(progress.bills)
    if follows_a_bill:  # A commit has its bills after its events, and this one would seem to be for the new request.
        attempt.commit(attempt.committer.record)
    try:
        record, chain = requests.describe(request, attempt.call_site)
    except ValueError:  # The model may take what Redis does not, and the call matters more than its record.
        record, chain = {}, []
    unstored = requests.without_stored(attempt.store, attempt.claim.run.space, chain)
    data = {"model": request.model, "worker": attempt.runtime.worker} | more
    with attempt.progress() as progress:
        progress.history += unstored
        progress.events.append(NewEvent("model_started", data, record=record))


def failed(attempt: Attempt, error: Exception) -> None:
    """The request that was last started gave no reply, or one that cannot be used."""
    code = encodable(str(error.code)) if isinstance(error, RunFailed) else "node_failed"
    if isinstance(error, ModelError) and error.transient:
        code = "model_unavailable"
    attempt.emit(Private.MODEL_FAILED, code=code, message=attempt.store.settings.redact(describe(error)))
