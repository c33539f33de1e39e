"""How the commands word a run's figures, and what it asks of a person."""

from __future__ import annotations

import shlex
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from agentq.cli import terminal
from agentq.core.money import dollars

if TYPE_CHECKING:
    from agentq.client.batch_views import BatchInfo
    from agentq.client.views import BudgetInfo, Pending, RunSummary


def request(item: Pending) -> str:
    """What a person is asked. Arguments are never cut, since that could hide what is being approved."""
    name, details = terminal.one_line(item.name, 4000), terminal.as_json(item.arguments) if item.arguments else ""
    if item.kind == "approval":
        note = f"\n  {terminal.one_line(item.note, 1000)}" if item.note else ""
        return f"Approval needed: {name}({details}){note}"
    return f"{'Question' if item.kind == 'question' else 'Interrupted'}: {name} {details}".rstrip()


def how_to_answer(run: str, item: Pending) -> str:
    verbs = {"approval": ("approve {}", "deny {} --reason TEXT"), "question": ("answer {} VALUE",)}
    ids = shlex.join([run, terminal.one_line(item.id, 300)])
    lines = [request(item), *(f"  agentq {verb.format(ids)}" for verb in verbs.get(item.kind, ("resume {}",)))]
    if item.kind == "question" and item.schema:
        lines.append(f"  VALUE must fit {terminal.as_json(item.schema)}")
    if item.expires_at:
        lines.append(f"  It expires at {moment(item.expires_at)}.")
    return "\n".join(lines)


def spending(run: RunSummary) -> str:
    return f"{terminal.counted(run.steps, 'step')}, {model_use(run)}"


def model_use(run: RunSummary | BatchInfo) -> str:
    cost = "cost unknown" if run.cost_usd is None else dollars(run.cost_usd)
    calls = terminal.counted(run.model_calls, "model call")
    count = run.usage.web_searches
    searches = f"{count:,} web search{'' if count == 1 else 'es'}, " if count else ""
    return f"{calls}, {tokens(run)} tokens, {searches}{cost}"


def budget(budget: BudgetInfo) -> str:
    tokens = [] if budget.tokens is None else [f"{budget.spent_tokens:,} of {budget.tokens:,} tokens"]
    return ", ".join(tokens + ([] if budget.usd is None else [f"{dollars(budget.spent_usd)} of ${budget.usd:g}"]))


def tokens(run: RunSummary | BatchInfo) -> str:
    return f"{run.usage.input_tokens + run.usage.output_tokens:,}"


def moment(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(run: RunSummary) -> str:
    if run.started_at is None:
        return ""
    return terminal.duration(((run.ended_at or datetime.now(UTC)) - run.started_at).total_seconds())
