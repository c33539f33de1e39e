"""The archive's tables. docs/how-to/archive.md describes the first three for analysts, and the rest are agentq's own.

A change needs a migration in `migrations/versions/`, and a higher `VERSION`. It may only add, since older code goes on
using a newer archive during a roll-out.
"""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, DateTime, Double, Index, MetaData, Table, Text
from sqlalchemy.dialects.postgresql import JSONB

from agentq.archive.rows import TOKENS, Row
from agentq.core.codec import Json

VERSION = "0001"
VERSION_TABLE = "agentq_version"

metadata = MetaData()

_TIME = DateTime(timezone=True)
_JSON = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
_EPOCH = datetime.fromtimestamp(0, UTC)


def _table(name: str, *parts: Column[Any] | Index) -> Table:
    return Table(f"agentq_{name}", metadata, Column("namespace", Text, primary_key=True), *parts)


def _of_a_run() -> list[Column[Any]]:
    return [
        Column("run_id", Text, primary_key=True),
        Column("sequence", BigInteger, primary_key=True),
        Column("tenant", Text),
        Column("agent", Text, nullable=False),
    ]


def _of_a_call() -> list[Column[Any]]:
    return [
        *_of_a_run(),
        Column("number", BigInteger, primary_key=True),
        Column("step", Text, nullable=False),
        Column("node", Text, nullable=False),
        Column("attempt", BigInteger, nullable=False),
        Column("started_at", _TIME, nullable=False),
        Column("ended_at", _TIME),
    ]


def _of_usage() -> list[Column[Any]]:
    return [*(Column(name, BigInteger, nullable=False) for name in TOKENS), Column("cost_usd", Double)]


runs = _table(
    "runs",
    *_of_a_run(),
    Column("status", Text, nullable=False),
    Column("thread", Text),
    Column("batch", Text),
    Column("batch_key", Text),
    Column("parent", Text),
    Column("forked_from", Text),
    Column("metadata", _JSON),
    Column("input", _JSON),
    Column("output", _JSON),
    Column("error_code", Text),
    Column("error_message", Text),
    Column("created_at", _TIME, nullable=False),
    Column("started_at", _TIME),
    Column("ended_at", _TIME, nullable=False),
    Column("steps", BigInteger, nullable=False),
    Column("model_calls", BigInteger, nullable=False),
    *_of_usage(),
    Column("space", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("record", Text, nullable=False),  # A RunRecord.
    Index("agentq_runs_by_sequence", "namespace", "sequence"),
    Index("agentq_runs_by_time", "namespace", "created_at", "sequence"),
    Index("agentq_runs_by_space", "namespace", "space"),
)

model_calls = _table(
    "model_calls",
    *_of_a_call(),
    Column("model", Text, nullable=False),
    Column("provider", Text),
    Column("replied", Boolean, nullable=False),
    Column("stop_reason", Text),
    Column("error_code", Text),
    *_of_usage(),
    Index("agentq_model_calls_by_time", "namespace", "started_at"),
)

tool_calls = _table(
    "tool_calls",
    *_of_a_call(),
    Column("tool", Text, nullable=False),
    Column("call_id", Text, nullable=False),
    Column("arguments", _JSON),
    Column("is_error", Boolean),
    Column("seconds", Double),
    Column("worker", Text, nullable=False),
)

# Redis's indexes of runs, under the same names. So each filter of a list is one range of a primary key.
listings = _table(
    "listings",
    Column("name", Text, primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("run_id", Text, primary_key=True),
)

# Threads and batches. See `GroupCopy`.
groups = _table(
    "groups",
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("tenant", Text),
    Column("position", BigInteger, nullable=False),
    Column("fields", Text, nullable=False),
    Index("agentq_groups_by_position", "namespace", "kind", "position"),
    Index("agentq_groups_by_tenant", "namespace", "kind", "tenant", "position"),
)

# The raw keys of a run, a thread or a batch, in pages of JSON.
keys = _table(
    "keys",
    Column("owner", Text, primary_key=True),
    Column("page", BigInteger, primary_key=True),
    Column("content", Text, nullable=False),
)

# The entries of conversations' hashes. They never change, so a thread's turn adds only its own.
entries = _table(
    "entries",
    Column("space", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("field", Text, primary_key=True),
    Column("value", Text, nullable=False),
)


def moment(millis: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=millis)


def for_sql(row: Row) -> dict[str, Json]:
    return {name: moment(value) if value and name.endswith("_at") else storable(value) for name, value in row.items()}


def storable(value: Json) -> Json:
    """PostgreSQL takes no NUL in a text, and no infinity in JSON. The raw keys keep both."""
    if isinstance(value, str):
        return value.replace("\0", "\N{SYMBOL FOR NULL}")
    if isinstance(value, dict):
        return {storable(name): storable(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(storable, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
