"""Tries `files_url` as a run would, for the doctor."""

from contextlib import suppress

from agentq.errors import AgentqError
from agentq.files import sources
from agentq.files.blobs import Blobs
from agentq.settings import Settings
from agentq.store import files
from agentq.store.store import Store


def rehearse(settings: Settings) -> None:
    """Writes, reads and removes a file. Raises what a run would meet."""
    blobs, folder = Blobs(settings), f"doctor-{files.new_id()}"
    file = sources.upload(blobs, folder, "probe.txt", b"agentq doctor")
    try:
        blobs.read(folder, file.id, file.name, file.sha256)
    except AgentqError:
        with suppress(AgentqError):
            blobs.remove(folder)
        raise
    blobs.remove(folder)


def read_one_of_a_run(store: Store) -> bool:
    """Raises if a file that another process has stored is not found from here. Gives whether there was one."""
    if file := files.sample(store):
        with Blobs(store.settings).open(file.folder, file.id, file.name, file.size) as opened:
            opened.read(1)
    return file is not None
