"""What workers publish about their agents, so that a client with no agent code can route and check a job."""

import uuid
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import from_json

from agentq.core.codec import digest
from agentq.errors import InvalidInput, NotFound, choices
from agentq.store import indexes, schema, scripts
from agentq.store.schema import CatalogueEntry, Priority, RunRecord
from agentq.store.store import NewerFormat, Store


class Listing(CatalogueEntry):
    def new_run(
        self,
        id: str | None = None,
        *,
        tenant: str | None = None,
        thread: str | None = None,
        metadata: Mapping[str, str] = {},
        batch: str | None = None,
        parent: RunRecord | None = None,
        **fields: Any,
    ) -> RunRecord:
        id = id or uuid.uuid4().hex
        names = indexes.names(
            agent=self.name,
            tenant=tenant,
            thread=thread,
            metadata=metadata,
            batch=batch,
            parent=parent.id if parent else None,
        )
        return RunRecord(
            id=id,
            agent=self.name,
            queue=self.queue,
            model=self.model,
            endpoint=self.endpoint,
            priority=Priority.STARTED if parent else Priority.BATCH if batch else Priority.NEW,
            max_steps=self.max_steps,
            retention=self.retention,
            thread_retention=self.thread_retention,
            space=parent.space if parent else id if thread is None else indexes.thread_space(tenant, thread),
            indexes=" ".join([indexes.ALL, *names]),
            tenant=tenant,
            thread=thread,
            in_thread=thread is not None,
            metadata=dict(metadata),
            batch=batch,
            parent=parent.id if parent else None,
            echo=self.echo,
            end_hook_timeout=self.end_hook_timeout,
            format=self.format,
            caps={schema.limit("tenant", digest(tenant)): self.tenant_concurrency}
            if tenant and self.tenant_concurrency
            else {},
            **fields,
        )


def publish(store: Store, listings: Collection[Listing]) -> None:
    entries = {item.name: item.model_dump_json() for item in listings}
    if store.has_archive and listings:
        scripts.start_archiving(store, agents=list(entries), retention=min(item.retention for item in listings))
    unarchived = [] if store.has_archive else [("SREM", store.key("archiving"), name) for name in entries]
    store.commands([*unarchived, *(("HSET", store.key("catalogue"), *entry) for entry in entries.items())])


def read_all(store: Store) -> list[Listing]:
    """Leaves out the agents whose entries are in a newer format."""
    entries = map(from_json, store.command("HVALS", store.key("catalogue")))
    listings = (Listing.model_validate(entry) for entry in entries if entry.get("format", 1) <= schema.FORMAT)
    return sorted(listings, key=lambda listing: listing.name)


def read(store: Store, name: str) -> Listing:
    if not isinstance(name, str):
        raise InvalidInput(f"An agent is submitted to by its name, as text, and {name!r:.100} is not one.", "agent")
    if found := store.command("HGET", store.key("catalogue"), name.encode(errors="replace")):
        if (format := (entry := from_json(found)).get("format", 1)) > schema.FORMAT:
            raise NewerFormat(format)
        return Listing.model_validate(entry)
    known = [listing.name for listing in read_all(store)]
    hint = "" if known else f" No worker has yet started in the namespace {store.key.namespace!r}: start one."
    raise NotFound(f"No agent is named {name[:100]!r}. {choices(name[:100], known)}{hint}")
