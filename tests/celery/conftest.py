import base64
import json
from contextlib import closing

import pytest
import redis
from celery import Celery


class House:
    """A fleet for `tests.apps.household`, the project's own broker, and a plain Celery app on the fleet's Redis."""

    def __init__(self, fleet, sender, broker):
        self.fleet, self.client, self.sender, self._broker = fleet, fleet.client, sender, broker

    def start(self, *options, **more):
        return self.fleet.start("tests.apps.household", *options, **more)[0]

    def launch(self, *options, **more):
        return self.fleet.launch("tests.apps.household", *options, **more)

    def job(self, input, **fields):
        kwargs = {"agent": "job", "input": input, **fields}
        return self.sender.signature("agentq.run", kwargs=kwargs, queue=self.fleet.namespace)

    def sent_to_the_project(self):
        """The name and the arguments of each message in the project's queue."""
        messages = map(json.loads, self._broker.lrange(self.fleet.environment["TEST_PROJECT_QUEUE"], 0, -1))
        return [(item["headers"]["task"], *json.loads(base64.b64decode(item["body"]))[0]) for item in messages]


@pytest.fixture
def house(fleet, redis_url):
    url = redis_url.removesuffix("0") + "3"
    fleet.environment |= {"TEST_PROJECT_URL": url, "TEST_PROJECT_QUEUE": f"mail-{fleet.namespace}"}
    sender = Celery(broker=redis_url, backend=redis_url, set_as_current=False)
    # A result that is collected after Redis has stopped would reconnect, in order to unsubscribe.
    sender.backend.remove_pending_result = lambda result: result
    with closing(sender), redis.Redis.from_url(url) as broker:
        yield House(fleet, sender, broker)
    sender.backend.result_consumer.stop()
