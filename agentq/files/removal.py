"""Removes a folder's bytes once the run, thread or batch that owns it is gone."""

import logging
from collections.abc import Iterable
from contextlib import suppress

from agentq.core.chunks import chunks
from agentq.errors import AgentqError
from agentq.files.blobs import Blobs
from agentq.store import scripts
from agentq.store.store import Store

log = logging.getLogger("agentq")

_PAGE = 100


def remove(store: Store, folder: str) -> None:
    """Removes it whoever owns it."""
    # The bytes go first, so that after a crash something still leads to the rest.
    Blobs(store.settings).remove(folder)
    scripts.forget_folder(store, folder=folder)


def tidy(store: Store, folders: Iterable[str | None]) -> None:
    """Removes those that nothing owns. What this process cannot remove, a worker does."""
    listed = [folder for folder in folders if folder and store.settings.files_url]
    for page in chunks(listed, _PAGE):
        with suppress(AgentqError):
            for folder in scripts.look_at_folders(store, folders=page).abandoned:
                remove(store, folder)


def remove_due(store: Store) -> bool:
    """One round of a worker's. Gives whether more may be due already."""
    found = scripts.look_at_folders(store, folders=None)
    try:
        for folder in found.abandoned:
            remove(store, folder)
    except AgentqError as error:
        log.warning("The files of a run that is gone are not removed yet. %s", error)
        return False
    return found.more
