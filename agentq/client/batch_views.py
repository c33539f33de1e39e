"""What a client is told about batches."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict

from agentq.client.views import BudgetInfo, moment
from agentq.llm.messages import Usage
from agentq.store.batches import StoredBatch
from agentq.store.schema import Status


class BatchInfo(BaseModel):
    """A batch at the moment that it was read. `client.batch(info.id)` gives a handle on it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    agent: str
    tenant: str | None
    metadata: dict[str, str]
    created_at: datetime
    ended_at: datetime | None
    """None until every item is stored and has ended."""
    size: int
    """How many inputs it was given. `counts` has fewer if its submit was cut short, or items were deleted."""
    counts: dict[Status, int]
    model_calls: int
    usage: Usage
    """That of all its items so far, with their child runs."""
    cost_usd: float | None
    """None if a model's price is not known."""
    budget: BudgetInfo | None
    """The one that its items share."""

    @classmethod
    def of(cls, batch: StoredBatch) -> Self:
        return cls(
            **batch.record.model_dump(include={"id", "agent", "tenant", "metadata", "size"}),
            created_at=moment(batch.record.created),
            ended_at=moment(batch.ended) if batch.ended else None,
            counts=batch.counts,
            model_calls=int(batch.usage.get("model_calls", 0)),
            usage=Usage.model_validate(batch.usage),
            cost_usd=None if batch.usage.get("unpriced_calls") else batch.usage.get("usd", 0),
            budget=BudgetInfo.of(batch.budget) if batch.budget else None,
        )


class BatchPage(BaseModel):
    """One page of `client.batches()`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    batches: list[BatchInfo]
    next: str | None
    """Pass it as `after` for the next page."""
