from contextlib import ExitStack

import pytest

from agentq.local.redis_server import RedisServer
from tests.faults.rig import NO_LOSS, Rig
from tests.support.leaks import keys_without_expiry


@pytest.fixture
def rig_on(tmp_path, own_servers):
    """`rig_on(url)` gives a rig. The test fails if it leaves a finished run's key without an expiry."""
    rigs = []
    with ExitStack() as stack:

        def open_rig(url):
            rigs.append(stack.enter_context(Rig(url, tmp_path)))
            return rigs[-1]

        yield open_rig
        assert [key for rig in rigs for key in keys_without_expiry(rig.store)] == []


@pytest.fixture
def rig(rig_on, redis_url):
    return rig_on(redis_url)


@pytest.fixture
def own_servers():
    """What is entered here outlives the rigs."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def server(own_servers, tmp_path):
    """A durable Redis that the test may kill."""
    return own_servers.enter_context(RedisServer(tmp_path / "redis", durable=True, options=NO_LOSS))
