"""Redis behind a password and TLS, and the secrets that must stay out of sight."""

import base64
import json
from urllib.parse import quote

import pytest
import redis

from agentq import Client, RunFailed, Unavailable
from agentq.celery.broker import Broker
from agentq.core import network
from agentq.local.redis_server import RedisServer
from tests.faults import topologies
from tests.faults.agents import answer
from tests.support.waiting import until

KEY = "sk-dummy-0123456789"
PASSWORD = "p@ss/w:rd;9 %zz"


def test_runs_go_over_tls_and_an_untrusted_certificate_is_refused(rig_on, own_servers, tmp_path):
    (certificate, key), port = topologies.certificate(tmp_path), network.free_port()
    tls = f"--tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no"
    server = own_servers.enter_context(RedisServer(tmp_path / "redis", options=tls.split()))
    untrusted = f"rediss://:{server.password}@127.0.0.1:{port}/0"
    rig = rig_on(f"{untrusted}?ssl_ca_certs={certificate}")
    rig.configure(lease_seconds=600)  # So no sweep makes up for a message or a chord that fails.
    rig.worker()

    assert rig.submit("r", ["a", "b"]).result(60) == answer("a", "b")
    with Client(untrusted) as client:
        with pytest.raises(Unavailable, match=r"CERTIFICATE_VERIFY_FAILED.*ssl_ca_certs"):
            client.agents()
        with (
            Broker(client._core.settings).connection_for_write() as connection,
            pytest.raises(redis.ConnectionError, match="CERTIFICATE_VERIFY_FAILED"),
        ):
            connection.channel()


def test_sentinels_that_cannot_be_reached_give_a_short_error():
    with Client(f"sentinel://:{KEY}@127.0.0.1:{network.free_port()}") as client, pytest.raises(Unavailable) as error:
        client.agents()

    assert "AGENTQ_REDIS_SENTINEL_MASTER" in str(error.value)
    assert len(str(error.value)) < 500


def test_no_key_or_password_shows_in_a_log_an_event_an_error_or_flower(rig_on, own_servers, server):
    with redis.Redis.from_url(server.url) as admin:
        admin.config_set("requirepass", PASSWORD)
    rig = rig_on(f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}/0")
    monitor = own_servers.enter_context(rig.store.redis.pubsub())
    monitor.psubscribe("*celeryev*")
    for point in ("careless", "model m 1", "edge e"):
        rig.trap(point, "tell")
    rig.configure(flower_details=True)
    worker = rig.worker("-l", "DEBUG", ANTHROPIC_API_KEY=KEY)

    in_tool, failing = rig.submit("r", ["careless"]), [rig.submit("m"), rig.client.submit("nested", "e")]
    shown = [in_tool.result(60)]
    for run in failing:
        with pytest.raises(RunFailed) as failure:
            run.result(60)
        shown.append(str(failure.value))
    celery_events = []

    def has_three_failures():
        while message := monitor.get_message(ignore_subscribe_messages=True):
            body = json.loads(base64.b64decode(json.loads(message["data"])["body"]))
            celery_events.extend(body if isinstance(body, list) else [body])
        return sum(event["type"] == "task-failed" for event in celery_events) == 3

    until(has_three_failures)
    asked = _what_flower_asks(rig)
    with Client(f"redis://:wrong-{KEY}@127.0.0.1:{server.port}/0") as client, pytest.raises(Unavailable) as refusal:
        client.agents()

    assert "Check the user and the password" in str(refusal.value)
    assert all("with *** at redis://:***@" in text for text in shown)
    places = {
        "the log": worker.log.read_text(),
        "the runs": json.dumps([run.export() for run in (in_tool, *failing)]),
        "Celery's events": json.dumps(celery_events),
        "Flower's questions": asked,
        "an error": str(refusal.value),
    }
    secrets = (KEY, PASSWORD, quote(PASSWORD, safe=""))
    assert [(place, secret) for place, text in places.items() for secret in secrets if secret in text] == []


def _what_flower_asks(rig):
    broker = Broker(rig.store.settings)
    inspect = broker.control.inspect(timeout=60, limit=1)
    replies = [inspect.conf(), inspect.stats(), inspect.active_queues(), inspect.report()]
    broker.disconnect()
    assert all(replies)
    return json.dumps(replies)
