"""The strict server's Message Batches."""

import json
import re
import threading
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import parse_qs

from agentq.testing.api_rules import Json
from agentq.testing.faults import Fault, error_body

Call = Literal["create", "list", "retrieve", "cancel", "results"]
Answer = Callable[[Json, dict[str, str]], Json]

_ROUTE = re.compile(r"/v1/messages/batches(?:/([^/?]+)(?:/(cancel|results))?)?(?:\?(.*))?")
_CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_MOST_REQUESTS = 100_000
_OUTCOMES = ("succeeded", "errored", "canceled", "expired")


class ServedBatch:
    """A Message Batch that a `MessagesServer` has taken. Its `requests` each have a `custom_id` and `params`."""

    def __init__(self, requests: list[Json], headers: dict[str, str], answer: Answer) -> None:
        self.id = f"msgbatch_{uuid.uuid4().hex[:24]}"
        self.requests = requests
        self.headers = headers
        self.results: list[Json] | None = None
        """None until it has ended."""
        self.cancelled_at: datetime | None = None
        self._created_at = datetime.now(UTC)
        self._ended_at: datetime | None = None
        self._answer = answer
        self._ending = threading.Lock()

    def end(self, answered: int | None = None) -> None:
        """The model answers its requests, or the first `answered` of them. The rest expire, or are cancelled."""
        with self._ending:
            if self.results is not None:
                return
            rest = {"type": "canceled" if self.cancelled_at else "expired"}
            count = len(self.requests) if answered is None else answered
            results = [
                {"custom_id": item["custom_id"], "result": self._result(item["params"]) if number < count else rest}
                for number, item in enumerate(self.requests)
            ]
            # The API promises no order.
            self._ended_at, self.results = datetime.now(UTC), results[::-1]

    def _result(self, params: Json) -> Json:
        try:
            return {"type": "succeeded", "message": self._answer(params, self.headers)}
        except Fault as fault:
            return {"type": "errored", "error": error_body(fault, f"req_{uuid.uuid4().hex[:24]}")}

    def _described(self, url: str) -> Json:
        results = self.results
        kinds = [item["result"]["type"] for item in results or ()]
        counts = {kind: kinds.count(kind) for kind in _OUTCOMES} | {"processing": len(self.requests) - len(kinds)}
        times = {
            "created_at": self._created_at,
            "expires_at": self._created_at + timedelta(days=1),
            "ended_at": self._ended_at if results else None,
            "cancel_initiated_at": self.cancelled_at,
            "archived_at": None,
        }
        return {name: moment and moment.isoformat() for name, moment in times.items()} | {
            "id": self.id,
            "type": "message_batch",
            "processing_status": "ended" if results else "canceling" if self.cancelled_at else "in_progress",
            "request_counts": counts,
            "results_url": f"{url}/v1/messages/batches/{self.id}/results" if results else None,
        }


def call_at(method: str, path: str) -> Call | None:
    if not (found := _ROUTE.fullmatch(path)):
        return None
    calls: dict[tuple[str, bool, str | None], Call] = {
        ("POST", False, None): "create",
        ("GET", False, None): "list",
        ("GET", True, None): "retrieve",
        ("POST", True, "cancel"): "cancel",
        ("GET", True, "results"): "results",
    }
    return calls.get((method, bool(found[1]), found[2]))


def problem_of(body: Json) -> str | None:
    """What is checked at once. A request's own parameters are checked when its turn comes."""
    requests = body.get("requests")
    if not isinstance(requests, list) or not 0 < len(requests) <= _MOST_REQUESTS:
        return f"requests: List should have 1 to {_MOST_REQUESTS} items"
    seen = set()
    for number, item in enumerate(requests):
        if not _CUSTOM_ID.fullmatch(id := str(item.get("custom_id", ""))) or id in seen:
            return f"requests.{number}.custom_id: must be unique and match {_CUSTOM_ID.pattern}"
        if not isinstance(item.get("params"), dict) or item["params"].get("stream"):
            return f"requests.{number}.params: must be a request that does not stream"
        seen.add(id)
    return None


def read(batches: list[ServedBatch], call: Call, path: str, key: str, url: str, held: bool) -> str:
    """The body of the answer to any call but `create`. A key sees only its own batches."""
    id, query = _ROUTE.sub(r"\1", path), parse_qs(_ROUTE.sub(r"\3", path))
    own = [batch for batch in reversed(batches) if key_of(batch.headers) == key]
    if call == "list":
        ids = [batch.id for batch in own]
        start = ids.index(after[0]) + 1 if (after := query.get("after_id")) else 0
        end = start + int(query.get("limit", ["20"])[0])
        page = [batch._described(url) for batch in own[start:end]]
        edges = {"first_id": page[0]["id"] if page else None, "last_id": page[-1]["id"] if page else None}
        return json.dumps({"data": page, "has_more": end < len(own)} | edges)
    if not (batch := next((batch for batch in own if batch.id == id), None)):
        raise Fault(404, message="No batch has this id.")
    if call == "cancel":
        if batch.results is None:
            batch.cancelled_at = batch.cancelled_at or datetime.now(UTC)
    elif call == "results":
        if batch.results is None:
            raise Fault(400, message="The batch has not ended.")
        return "".join(f"{json.dumps(line)}\n" for line in batch.results)
    elif not held:
        batch.end(0 if batch.cancelled_at else None)
    return described(batch, url)


def described(batch: ServedBatch, url: str) -> str:
    return json.dumps(batch._described(url))


def key_of(headers: dict[str, str]) -> str:
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
