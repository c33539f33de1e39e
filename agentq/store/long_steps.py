"""Finds the workers that are in the middle of a long step."""

from pydantic_core import from_json

from agentq.store import fleet
from agentq.store.store import Store


def workers(store: Store, seconds: float) -> set[str]:
    """The names of the workers with a step that they claimed at least so long ago, and still have under a lease."""
    now = fleet.now(store)
    addresses = [at.decode().split(" ") for at in store.command("ZRANGE", store.key("leases"), now, "+inf", "BYSCORE")]
    found = store.commands(("HGET", store.key("steps", run), step) for run, step in addresses)
    # Only two fields are read, since the step may be in a newer format.
    claims = [(step.get("worker"), step.get("claimed", now)) for step in map(from_json, filter(None, found))]
    return {worker for worker, claimed in claims if worker and now - claimed >= seconds * 1000}
