import base64
import json
import logging
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from agentq import Agent, Context, InvalidInput, RunFailed, Status
from agentq.engine.notices import delivery, webhooks
from agentq.operations import metrics
from agentq.store import catalogue, runs
from tests.operations.programs import samples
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
        receiver.url = f"http://{receiver.host}/hook/private-path?key=private-key"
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
        "http://[abc]/",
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
    earlier = catalogue.read(store, "echo").model_copy(update={"webhook_hosts": [receiver.host]})
    catalogue.publish(store, [earlier])
    run = client.submit("echo", "x", webhook=receiver.url)
    run.result(PATIENCE)

    assert "not allowed" in until(lambda: events_of(run, "problem_reported"))[0].message
    assert (receiver.received, run.status()) == ([], Status.SUCCEEDED)


def tries(client, outcome):
    return samples(metrics.render(client._core.store).decode())["agentq_webhook_tries_total", "echo", outcome]


def test_every_try_has_the_same_body_with_the_time_of_its_event_whatever_the_run_has_done_since(local, receiver):
    def flaky(ctx: Context, text: str) -> str:
        if ctx.attempt == 1:
            raise RunFailed("Not yet.", "not_yet")
        return text

    receiver.answers = [(503, {"retry-after": "2"})]
    run = local(Agent("a", strategy=flaky), **receiver.settings).submit("a", "x", webhook=receiver.url)
    receiver.verified(1)
    failed_at = run.info().ended_at
    run.retry()

    events = receiver.verified(3)
    first, again = (body for _, _, body in receiver.received if json.loads(body)["type"] == "run.failed")
    assert first == again
    assert (events[0]["data"]["code"], "at" in events[0]["data"]) == ("not_yet", False)
    assert {event["type"]: datetime.fromisoformat(event["timestamp"]) for event in events} == {
        "run.failed": failed_at,
        "run.succeeded": run.info().ended_at,
    }


def test_a_notice_that_was_stored_without_a_time_or_a_code_takes_the_runs(local, receiver):
    client = local(echoing(), **receiver.settings)
    run, store = client.submit("echo", "x", start_at=3600), client._core.store
    run.cancel()

    webhooks.deliver(store.settings, runs.load(store, run.id), "notice-1", receiver.url, {"status": "cancelled"})

    (event,) = receiver.verified(1)
    assert (datetime.fromisoformat(event["timestamp"]), event["data"]["code"]) == (run.info().ended_at, "cancelled")


def test_after_a_410_the_run_sends_that_receiver_nothing_more(local, receiver):
    receiver.answers = [(410, {})]
    client = local(echoing(), **receiver.settings)
    run = client.submit("echo", "hold", webhook=receiver.url)
    until(lambda: tries(client, "gone"))

    release(run)
    run.result(PATIENCE)

    until(lambda: not runs.steps(client._core.store, run.id), "no notice being left")
    assert "410" in events_of(run, "problem_reported")[0].message
    assert len(receiver.received) == 1


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [
        ("120", 120, 120),
        (timedelta(hours=2), 7200 - PATIENCE, 7200),
        ("9" * 400, 86400, 86400),
        *((unusable, 0.75, 1) for unusable in ("0", "-5", "soon", "nan", "²", timedelta(hours=-1))),
    ],
    ids=lambda value: str(value)[:10],
)
def test_the_next_try_waits_as_long_as_retry_after_asks(local, receiver, header, least, most):
    asked = header if isinstance(header, str) else format_datetime(datetime.now(UTC) + header, usegmt=True)
    receiver.answers = [(429, {"Retry-After": asked})]

    run = local(echoing(), **receiver.settings).submit("echo", "x", webhook=receiver.url)

    assert least <= until(lambda: events_of(run, "step_retried"))[0].delay <= most


def test_during_a_rotation_either_secret_verifies_a_request(local, receiver):
    newer = "whsec_" + base64.b64encode(b"the secret that takes its place").decode()
    client = local(echoing(), **receiver.settings | {"webhook_secret": f"{newer} {SECRET}"})

    client.submit("echo", "x", webhook=receiver.url)

    (event,) = receiver.verified(1)
    _, headers, body = receiver.received[0]
    assert Webhook(newer).verify(body, headers) == event


def test_failures_are_logged_and_counted_by_the_receivers_host_and_never_its_path(local, receiver, caplog, monkeypatch):
    monkeypatch.setattr(delivery, "_TRIES", 1)
    caplog.set_level(logging.DEBUG, "httpx2")
    receiver.answers = [(500, {})] * 2
    client = local(echoing(), **receiver.settings)

    run = client.submit("echo", "x", webhook=receiver.url)
    until(lambda: tries(client, "given_up"))
    client.submit("echo", "x", webhook=receiver.url)
    until(lambda: tries(client, "delivered"))

    assert [tries(client, outcome) for outcome in ("failed", "given_up", "delivered", "gone")] == [1, 1, 1, 0]
    said = [line.levelname for line in caplog.records if f"{receiver.host} answered 500" in line.getMessage()]
    assert said == ["WARNING", "ERROR"]
    assert "private-" not in caplog.text + json.dumps(run.export())
