"""Pages of runs that are chosen by time, or by what they wait for, as well as by their indexes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from agentq.archive.rows import Selection
from agentq.store import archived_lists, runs, scripts, waiting
from agentq.store.schema import RunRecord
from agentq.store.store import Store


@dataclass(frozen=True)
class Search:
    names: Sequence[str]
    """The indexes that a run must be in, its tenant's among them."""
    tenant: str | None = None
    since: int | None = None
    until: int | None = None
    waiting_for: str | None = None

    def has_time(self, run: RunRecord) -> bool:
        return (self.since or 0) <= run.created and (self.until is None or run.created < self.until)


def page(store: Store, search: Search, limit: int, before: str | None) -> tuple[list[RunRecord], str | None]:
    """The newest runs that match, in Redis or the archive, and the cursor of the next page."""
    if search.waiting_for and before is None:
        waiting.catch_up(store)
    records, following = _live_page(store, search, limit, before)
    if search.waiting_for or not archived_lists.may_hold(store, search.names):
        return records, following
    selection = Selection(search.names, search.since, search.until)
    return archived_lists.merge(store, selection, limit, before, records, following is not None)


def _live_page(store: Store, search: Search, limit: int, before: str | None) -> tuple[list[RunRecord], str | None]:
    least = 0
    if search.since is not None or search.until is not None:
        period = scripts.find_period(store, since=search.since, until_time=search.until)
        least = period.least
        if period.before is not None and (before is None or period.before < int(before)):
            before = str(period.before)
    code = search.waiting_for
    read = partial(waiting.page, store, code, search.tenant) if code else partial(runs.live_page, store)
    records: list[RunRecord] = []
    while True:
        found, before = read(search.names, limit - len(records), before, least)
        records += filter(search.has_time, found)
        if before is None or len(records) == limit:
            return records, before
