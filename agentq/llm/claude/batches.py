"""The Message Batches API, through the SDK. Each call raises `Refusal` or `ModelError`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2
from anthropic.types.messages import MessageBatch

from agentq.errors import ModelError
from agentq.llm.claude import events, refusals
from agentq.llm.claude.options import CONFIDENTIAL, Block, Options
from agentq.llm.claude.refusals import Refusal
from agentq.llm.claude.wire import Reading
from agentq.llm.messages import Reply

_PAGE = 1000
_NOT_RUN = {
    "expired": "The Message Batch expired before it came to this call.",
    "canceled": "The Message Batch was cancelled at the provider before it came to this call.",
}


class NeverSent(ModelError):
    """No connection was made, so the API cannot have taken the request."""


@dataclass(frozen=True)
class Status:
    id: str
    size: int
    has_ended: bool
    is_cancelled: bool


class Batches:
    def __init__(self, client: anthropic.Anthropic, options: Options) -> None:
        self._client = client
        self._api = client.messages.batches
        self._confidential = {name: options.fields[name] for name in CONFIDENTIAL if name in options.fields}
        # A pool's main process makes these calls, and a child that it forks later must inherit no open connection.
        self._headers = options.headers | {"connection": "close"}

    def create(self, bodies: Sequence[tuple[str, bytes]]) -> str:
        """Takes each call's id and its request. The API has no idempotency key, so a repeat makes a second batch."""
        requests: list[Any] = [
            {"custom_id": id, "params": json.loads(body) | self._confidential} for id, body in bodies
        ]
        with self._calling():
            return _status(self._api.create(requests=requests, extra_headers=self._headers)).id

    def status(self, id: str) -> Status:
        with self._calling():
            return _status(self._api.retrieve(id, extra_headers=self._headers))

    def made_since(self, moment: float) -> list[Status]:
        found = []
        with self._calling():
            for batch in self._api.list(limit=_PAGE, extra_headers=self._headers):  # The newest come first.
                if batch.created_at.timestamp() < moment:
                    break
                found.append(_status(batch))
        return found

    def cancel(self, id: str) -> None:
        with self._calling():
            self._api.cancel(id, extra_headers=self._headers)

    def results(self, id: str) -> Iterator[tuple[str, Block]]:
        """Each call's id and its result, in any order."""
        with self._calling():
            lines = self._api.results(id, extra_headers=self._headers)
            try:
                for line in lines:
                    yield line.custom_id, line.to_dict(warnings=False)["result"]  # type: ignore[misc]
            finally:
                lines.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with refusals.translated(self._client):
                yield
        except ModelError as error:
            if isinstance(error.__cause__ and error.__cause__.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise NeverSent(error.message, transient=True) from None
            raise
        except (anthropic.AnthropicError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(
                f"The API's answer about a Message Batch could not be read: {error!r}", transient=True
            ) from None


def read(result: Block, reading: Reading) -> Reply | Refusal | ModelError:
    try:
        if result["type"] == "succeeded":
            message = result["message"]
            content = [events.finished(block) for block in message["content"]]
            return reading.reply(message | {"content": content}, batched=True)
        if result["type"] == "errored":
            return Refusal.of_body(result["error"], "It gave no reason.")
        return ModelError(_NOT_RUN[result["type"]], transient=True)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        return ModelError(f"The model's reply could not be read: {error!r}", transient=True)


def _status(batch: MessageBatch) -> Status:
    counts = batch.request_counts
    size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
    return Status(batch.id, size, batch.processing_status == "ended", batch.cancel_initiated_at is not None)
