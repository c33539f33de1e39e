"""Sums usage from the record of each model call: the archive's for what it has, and Redis's for the rest.

A run's own totals include its children's, so they would count those twice.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from agentq import archive
from agentq.archive.rows import TOKENS, Group, Sums, UsageQuery
from agentq.store import indexes, runs, trail
from agentq.store.schema import RunRecord, index
from agentq.store.store import Store

_PAGE = 500
_DAY = 86_400_000


def sums(store: Store, query: UsageQuery) -> Sums:
    total = Sums()
    if not store.has_archive:
        for run in _live(store, query):
            total.merge(_of_run(store, run, query))
        return total
    # Redis is read first, so a run that is archived meanwhile is in both, and its revision says which to count.
    unarchived = (run for run in _live(store, query) if not (run.archived and run.ended))
    live = {run.sequence: (run.revision, _of_run(store, run, query)) for run in unarchived}
    with store.archive.transaction("read") as transaction:
        stored = archive.usage.revisions(transaction, list(live))
        outdated = {sequence for sequence, revision in stored.items() if revision <= live[sequence][0]}
        total = archive.usage.sums(transaction, query, outdated)
    for sequence, (_, of_run) in live.items():
        if sequence in outdated or sequence not in stored:
            total.merge(of_run)
    return total


def _live(store: Store, query: UsageQuery) -> Iterator[RunRecord]:
    before = None
    while True:
        page, before = runs.live_page(store, indexes.names(tenant=query.tenant, agent=query.agent), _PAGE, before)
        page = [run for run in page if query.agent in (None, run.agent)]
        children = store.commands(("ZCARD", store.key("index", index("parent", run.id))) for run in page)
        for run, count in zip(page, children, strict=True):
            run.descendants = run.descendants or count  # Version 0.1 does not count them.
            yield run
        if before is None:
            return


def _of_run(store: Store, run: RunRecord, query: UsageQuery) -> Sums:
    found = Sums()
    if "model" not in query.by and _is_within(query, run.created):
        found.add(_group(query, run, run.created), {"runs": 1})
    if not run.started or (query.until is not None and run.created >= query.until):
        return found
    if run.ended and query.since is not None and run.ended < query.since and not run.end_hook_timeout:
        return found
    if _totals_will_do(run, query):
        found.add(_group(query, run, run.created), _figures(run.usage))
        return found
    for call in trail.read_model_calls(store, run):
        if _is_within(query, call.started):
            price = {"unpriced_calls": 1} if call.billed and call.usd is None else {"usd": call.usd or 0}
            usage = {name: getattr(call.usage, name) for name in TOKENS} | price | {"model_calls": call.replied}
            group = _group(query, run, call.started, call.model)
            found.add(group, _figures(usage) | {"runs": "model" in query.by and group not in found.groups})
    return found


def _totals_will_do(run: RunRecord, query: UsageQuery) -> bool:
    """Whether all of its usage is its own and falls into one group, so that its calls need not be read."""
    if run.ended is None or run.parent or run.descendants or run.end_hook_timeout or "model" in query.by:
        return False
    is_in_one_day = "day" not in query.by or run.created // _DAY == run.ended // _DAY
    return is_in_one_day and _is_within(query, run.created) and _is_within(query, run.ended)


def _figures(usage: Mapping[str, float]) -> dict[str, float]:
    counts = {name: usage.get(name, 0) for name in (*TOKENS, "model_calls", "unpriced_calls")}
    return counts | {"cost_usd": usage.get("usd", 0)}


def _is_within(query: UsageQuery, time: int) -> bool:
    return (query.since is None or time >= query.since) and (query.until is None or time < query.until)


def _group(query: UsageQuery, run: RunRecord, time: int, model: str | None = None) -> Group:
    day = datetime.fromtimestamp(time // 1000, UTC).date().isoformat()
    values = {"tenant": run.tenant, "agent": run.agent, "model": model, "day": day}
    return tuple(values[name] for name in query.by)
