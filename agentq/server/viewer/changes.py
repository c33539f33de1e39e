"""Tells a run's page when to read itself again: at each event of the run or of its child runs."""

from fastapi import APIRouter, Response

from agentq.server.api import following
from agentq.server.permissions import needs
from agentq.server.routing import BoundedRoute
from agentq.server.services import Given, NamedRun
from agentq.store import runs
from agentq.store.store import Store

router = APIRouter(route_class=BoundedRoute, include_in_schema=False)


@router.get("/runs/{run_id}/changes")
@needs("read")
async def changes(given: Given, run: NamedRun) -> Response:
    return following.respond(given, _Changes(given.store, run.id))


class _Changes(following.Source):
    """The page is drawn on the server, so the events themselves, which may be many and large, are not sent."""

    caught_up = True

    def __init__(self, store: Store, run_id: str) -> None:
        self._store = store
        self._run_id = run_id
        self.channel = store.key("has_events", run_id)

    def read(self, count: int) -> list[bytes]:
        run = runs.load(self._store, self._run_id)
        acting = run.joined or run.id
        self.more_channels = [self._store.key(name, acting) for name in ("has_events", "has_tree_events")]
        self.done = run.status.ended
        return [following.message("changed", run.status)]
