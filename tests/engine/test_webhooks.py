import base64

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from agentq import Agent, InvalidInput, Status
from agentq.store import catalogue, fleet
from tests.support.runs import echoing, failure_of, release, serving
from tests.support.waiting import PATIENCE, events_of, until

SECRET = "whsec_" + base64.b64encode(b"a secret for these tests alone").decode()


class Receiver:
    def __init__(self):
        self.answers, self.received = [], []

    def __call__(self, path, headers, body):
        answer = self.answers.pop(0) if self.answers else (204, {})
        self.received.append((path, headers, body))
        return answer

    def verified(self, count):
        until(lambda: len(self.received) >= count)
        return [Webhook(SECRET).verify(body, headers) for _, headers, body in self.received]


@pytest.fixture
def receiver():
    with serving(receiver := Receiver()) as receiver.host:
        receiver.url = f"http://{receiver.host}/hook"
        receiver.settings = {"webhook_hosts": [receiver.host], "webhook_secret": SECRET}
        yield receiver


def test_a_signed_webhook_is_sent_when_a_run_waits_and_when_it_ends(local, receiver):
    run = local(echoing(), **receiver.settings).submit("echo", "hold", webhook=receiver.url, metadata={"é": "\r\n"})
    (waiting,) = receiver.verified(1)
    assert (waiting["type"], waiting["data"]["pending"]) == ("run.waiting", run.pending()[0].id)

    release(run)

    ended = receiver.verified(2)[1]
    assert (ended["type"], ended["data"]["id"], ended["data"]["metadata"]) == ("run.succeeded", run.id, {"é": "\r\n"})
    _, headers, body = receiver.received[1]
    assert headers["webhook-id"] != receiver.received[0][1]["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace("succeeded", "failed"), headers)


def test_a_failure_or_a_redirect_is_tried_again_at_the_same_address_under_the_same_id(local, receiver):
    def broken(text: str) -> str:
        raise ValueError(text)

    receiver.answers = [(307, {"location": f"http://{receiver.host}/elsewhere"}), (500, {})]
    run = local(Agent("a", strategy=broken), **receiver.settings).submit("a", "x", webhook=receiver.url)
    failure_of(run)

    assert [(item["type"], item["data"]["code"]) for item in receiver.verified(3)] == [
        ("run.failed", "node_failed")
    ] * 3
    assert len({(path, headers["webhook-id"]) for path, headers, _ in receiver.received}) == 1
    assert [event.reason[-3:] for event in events_of(run, "step_retried")] == ["307", "500"]


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1:2/hook",
        "http://127.0.0.1:1@127.0.0.1:2/",
        "http://127.0.0.1:2\\@127.0.0.1:1/",
        "http://127.0.0.1:1/\r\nx: y",
        "ftp://127.0.0.1:1/",
        "",
    ],
)
def test_a_webhook_to_any_other_host_is_refused_at_submit(local, url):
    client = local(echoing(), webhook_hosts=["127.0.0.1:1"], webhook_secret=SECRET)

    with pytest.raises(InvalidInput) as refused:
        client.submit("echo", "x", webhook=url, start_at=3600)
    assert refused.value.field == "webhook"


def test_by_default_no_webhook_is_allowed_and_the_worker_checks_for_itself(local, receiver):
    client = local(echoing())
    with pytest.raises(InvalidInput, match="webhook_hosts"):
        client.submit("echo", "x", webhook=receiver.url)

    # As if the host had been taken off the list while the run was under way.
    store = client._core.store
    until(lambda: fleet.workers(store), "the worker having published its own listing")
    earlier = catalogue.read(store, "echo").model_copy(update={"webhook_hosts": [receiver.host]})
    catalogue.publish(store, [earlier])
    run = client.submit("echo", "x", webhook=receiver.url)
    run.result(PATIENCE)

    assert "not allowed" in until(lambda: events_of(run, "problem_reported"))[0].message
    assert (receiver.received, run.status()) == ([], Status.SUCCEEDED)
