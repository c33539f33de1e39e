"""Sets a scene that has no worker, by doing what a worker did before it left."""

from contextlib import closing, contextmanager

from agentq import App
from agentq.engine import dispatcher
from agentq.store import catalogue
from agentq.store.schema import ROOT_STEP
from tests.operations.desk import support


@contextmanager
def _runtime(fleet, agent=support):
    app = App(agent, redis_url=fleet.store.settings.redis_url, namespace=fleet.namespace)
    with closing(app.runtime) as runtime:
        yield runtime
    app.disconnect()


def publish(fleet, agent=support):
    with _runtime(fleet, agent) as runtime:
        catalogue.publish(runtime.store, runtime.listings.values())


def start_by_hand(fleet):
    """A run whose first node, step "1", is queued."""
    run = fleet.client.submit("support", "started")
    with _runtime(fleet) as runtime:
        dispatcher.dispatch(runtime, run.id, ROOT_STEP)
    return run
