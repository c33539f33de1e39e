"""Removes runs, threads and tenants from Redis, `files_url` and the archive, in that order.

Until the archive's row goes, it leads to all the rest, so whatever stops half-way is finished by doing it again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from agentq import archive
from agentq.archive.rows import GroupCopy, GroupKind, Selection
from agentq.core.chunks import chunks
from agentq.core.codec import digest
from agentq.errors import Conflict
from agentq.files import removal
from agentq.files.blobs import Blobs
from agentq.store import (
    api_keys,
    controls,
    copying,
    files,
    indexes,
    remains,
    removals,
    restoring,
    runs,
    scripts,
)
from agentq.store.schema import RunRecord, index
from agentq.store.store import Store

if TYPE_CHECKING:
    from agentq.archive.database import Transaction

Pager = Callable[[Store, Sequence[str], int, str | None], tuple[list[RunRecord], str | None]]

_PAGE = 100
_ROUNDS = 5


class Erased(BaseModel):
    """What `client.erase()` removed. Something that was in both Redis and the archive counts once."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    runs: int
    """Child runs included."""
    threads: int
    batches: int
    files: int
    """Each stored version of a file counts."""
    memories: int
    """The entries of the tenant's long-term memory."""
    api_keys: int
    """The tenant's API keys, which were revoked."""


def erase(store: Store, tenant: str | None, thread: str | None) -> Erased:
    if store.has_archive or remains.has_been_archived(store):
        _check_archive(store)
    eraser = _Eraser(store)
    # A reader may bring something back from the archive, or a copy reach it, while the other store is being cleared.
    for _ in range(_ROUNDS):
        eraser.has_found = False
        if thread is not None:
            eraser.thread(indexes.thread_space(tenant, thread))
        elif tenant is not None:
            eraser.tenant(tenant)
        if not eraser.has_found:
            if store.has_archive:
                store.archive.purge()
            if tenant is not None and thread is None:  # Last, so that its own key can finish what was cut short.
                eraser.keys = api_keys.revoke_tenants(store, tenant)
            return eraser.report()
    raise Conflict(
        f"New runs keep coming for it. {eraser.report().runs:,} were erased. Stop submitting them, and erase it again."
    )


def delete_run(store: Store, id: str, by: str | None) -> None:
    found = runs.load_many(store, [id] if ":" not in id and id.isascii() else [])
    if found and found[0].revision and found[0].status.ended:
        _delete_archived_run(store, found[0])
    else:
        controls.delete(store, id)
        removal.tidy(store, [run.files for run in found])
    for run in found:
        removals.note(store, by, f"deleted the run {id}", run.tenant, run.thread)


def _delete_archived_run(store: Store, run: RunRecord) -> None:
    id, eraser = run.id, _Eraser(store)
    _check_archive(store)
    if run.parent and runs.load_many(store, [run.parent]):
        controls.delete(store, id)  # It is refused.
    family = _family([run], lambda parent: _all(store, indexes.names(parent=parent), runs.page))
    if run.batch:
        restoring.batch(store, run.batch)
    controls.delete(store, id)
    eraser.archived_runs(family)
    # A reader may have brought it back meanwhile.
    eraser.live_runs([other for other in runs.load_live(store, [id]) if other.sequence == run.sequence])
    if run.in_thread:
        copying.copy_group(store, "thread", run.space, run.tenant)
    if run.batch:
        copying.copy_group(store, "batch", run.batch, run.tenant)


def delete_thread(store: Store, tenant: str | None, name: str) -> None:
    space = indexes.thread_space(tenant, name)
    is_archived = store.has_archive or restoring.is_archived_thread(store, space)
    if is_archived:
        _check_archive(store)
    folders = files.of_thread(store, space)
    controls.delete_thread(store, tenant, name)
    removal.tidy(store, folders)
    if is_archived:
        eraser = _Eraser(store)
        eraser.folders(folders)
        eraser.archived_thread(space)
        controls.delete_thread(store, tenant, name)  # A reader may have brought it back meanwhile.
        scripts.erase_group(store, kind="thread", id=space)


def _check_archive(store: Store) -> None:
    """Raises before anything is removed."""
    with store.archive.transaction("read"):
        pass


def _all(store: Store, names: Sequence[str], pager: Pager) -> Iterable[RunRecord]:
    before = None
    while True:
        page, before = pager(store, names, _PAGE, before)
        yield from page
        if before is None:
            return


def _family(tops: Sequence[RunRecord], children_of: Callable[[str], Iterable[RunRecord]]) -> list[RunRecord]:
    """With all their descendants, each before its parent."""
    found = list(tops)
    for run in found:
        if run.descendants or run.parent:
            found += [child for child in children_of(run.id) if child.sequence > run.sequence]
    return found[::-1]


@dataclass
class _Eraser:
    store: Store
    has_found: bool = False
    runs: set[int] = field(default_factory=set)
    """Their sequence numbers."""
    groups: dict[GroupKind, set[str]] = field(default_factory=lambda: {"thread": set(), "batch": set()})
    files: dict[str, int] = field(default_factory=dict)
    """How many stored versions each folder had."""
    memories: int = 0
    keys: int = 0

    def report(self) -> Erased:
        threads, batches = len(self.groups["thread"]), len(self.groups["batch"])
        others = {"files": sum(self.files.values()), "memories": self.memories, "api_keys": self.keys}
        return Erased(runs=len(self.runs), threads=threads, batches=batches, **others)

    def tenant(self, tenant: str) -> None:
        store, names = self.store, indexes.names(tenant=tenant)
        groups = remains.groups_of(store, tenant)
        groups |= self._live(names)
        for kind, id in groups:
            self._live_group(kind, id)
        self.memories += remains.remove_tenant_keys(store, tenant)
        if store.has_archive:
            self._archived(lambda transaction: archive.reading.records(transaction, Selection(names), _PAGE))
            for kind in self.groups:
                while page := self._archived_groups_of(kind, tenant):
                    self._archived_groups(page)

    def thread(self, space: str) -> None:
        self._live([index("thread", space)])
        self._live_group("thread", space)
        if self.store.has_archive:
            self.archived_thread(space)

    def archived_thread(self, space: str) -> None:
        self._archived(lambda transaction: archive.reading.records_in_space(transaction, space, _PAGE))
        with self.store.archive.transaction("erase") as transaction:
            group = archive.reading.group(transaction, "thread", space)
        self._archived_groups([group] if group else [])

    def live_runs(self, tops: Sequence[RunRecord]) -> None:
        store = self.store
        family = _family(tops, lambda parent: _all(store, indexes.names(parent=parent), runs.live_page))
        results = remains.celery_results(store, family)
        self._count_files(run.files for run in family)  # A worker may remove them as soon as their run is gone.
        scripts.erase_runs(store, run_ids=[run.id for run in tops])
        self._note(family, results)

    def archived_runs(self, family: Sequence[RunRecord]) -> None:
        for page in chunks(family, _PAGE):
            self._note(page, remains.celery_results(self.store, page))
            known = [{"id": run.id} | ({"idempotency": run.idempotency} if run.idempotency else {}) for run in page]
            scripts.forget_archived(self.store, runs=known)
            with self.store.archive.transaction("erase") as transaction:
                archive.erasing.remove_runs(transaction, [(run.id, run.sequence) for run in page])
                archive.erasing.remove_folders(transaction, [run.files for run in page if run.files])

    def folders(self, folders: Iterable[str | None]) -> None:
        for folder in filter(None, folders):
            self._count_files([folder])
            removal.remove(self.store, folder)

    def _count_files(self, folders: Iterable[str | None]) -> None:
        for folder in folders:
            if folder and folder not in self.files:
                self.files[folder] = Blobs(self.store.settings).count(folder)

    def _note(self, removed: Sequence[RunRecord], results: Sequence[str]) -> None:
        self.has_found |= bool(removed)
        self.runs.update(run.sequence for run in removed)
        if results:
            self.store.command("DEL", *results)
        self.folders(run.files for run in removed)

    def _live(self, names: Sequence[str]) -> set[tuple[GroupKind, str]]:
        """The newest first, so that no run of a thread begins only to be erased. Gives their threads and batches."""
        groups: set[tuple[GroupKind, str]] = set()
        before = None
        while True:
            page, before = runs.live_page(self.store, names, _PAGE, before)
            parents = {run.id for run in runs.load_live(self.store, [run.parent for run in page if run.parent])}
            groups.update(("thread", run.space) for run in page if run.in_thread)
            groups.update(("batch", run.batch) for run in page if run.batch)
            self.live_runs([run for run in page if run.parent not in parents])
            if before is None:
                return groups

    def _live_group(self, kind: GroupKind, id: str) -> None:
        fields = [name.decode() for name in self.store.command("HKEYS", self.store.key(kind, id))]
        is_gone = scripts.erase_group(self.store, kind=kind, id=id)
        self.has_found |= bool(fields)
        if fields and is_gone:
            self.groups[kind].add(id)
            self.folders(restoring.folders_in(fields))

    def _archived(self, read: Callable[["Transaction"], list[str]]) -> None:
        while True:
            # As an erasure it waits for the copies that are under way, and so sees them.
            with self.store.archive.transaction("erase") as transaction:
                page = [RunRecord.model_validate_json(stored) for stored in read(transaction)]
            if not page:
                return
            self.archived_runs(page)

    def _archived_groups_of(self, kind: GroupKind, tenant: str) -> list[GroupCopy]:
        with self.store.archive.transaction("erase") as transaction:
            return archive.reading.groups(transaction, kind, digest(tenant, size=16), _PAGE)

    def _archived_groups(self, groups: Sequence[GroupCopy]) -> None:
        for group in groups:
            self.has_found = True
            self.groups[group.kind].add(group.id)
            self.folders(folders := restoring.folders_in(group.fields))
            remains.forget_archived_group(self.store, group.kind, group.id)
            with self.store.archive.transaction("erase") as transaction:
                archive.erasing.remove_group(transaction, group.kind, group.id)
                archive.erasing.remove_folders(transaction, folders)
