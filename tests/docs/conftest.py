import pytest

from agentq import Client
from tests.cli.conftest import agentq  # noqa: F401
from tests.support.fleet import Fleet
from tests.support.waiting import until


@pytest.fixture(scope="module")
def deployment(redis_url, tmp_path_factory):
    """A client and the URL of a worker's Redis. The examples use the default namespace, so it has its own database."""
    url = redis_url.removesuffix("/0") + "/13"
    with Fleet(url, tmp_path_factory.mktemp("deployment")) as fleet, Client(url) as client:
        fleet.configure(namespace="agentq", webhook_hosts="hooks.example.com", webhook_secret="whsec_" + "A" * 44)
        # No worker takes `digest`, so a run of it never ends, and its webhook is never sent.
        fleet.launch("tests.docs.deployed", "-Q", "agentq,agentq.shop,agentq.summarise")
        until(lambda: len(client.agents()) == 3, "the worker publishing its agents")
        yield client, url
