"""How a run ended, as clients and parent runs are told."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from agentq.store.schema import Status

T = TypeVar("T")


class RunError(BaseModel):
    """Why a run failed or was cancelled. `code` is stable, and `node` is the path of the node that failed."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    code: str
    message: str
    node: str | None = None
    by: str | None = Field(default=None, exclude_if=lambda by: by is None)
    """Who cancelled it."""
    traceback: str | None = Field(default=None, exclude_if=lambda traceback: traceback is None)
    """That of the exception that failed it, with secrets masked. `run.info()` has it, and a list of runs does not."""


@dataclass(frozen=True)
class BatchResult(Generic[T]):
    """How one item of a batch, or of `ctx.map`, ended.

    It has an `output` if it succeeded, and an `error` if it failed or was cancelled.
    """

    key: str
    run_id: str
    status: Status
    output: T | None
    error: RunError | None
