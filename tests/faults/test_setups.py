"""Each way to reach Redis. Where doctor passes, a fleet works, and where a fleet would not, doctor says why."""

import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis
from celery import Celery

from agentq import Client, ConfigError
from agentq.celery.broker import Broker
from agentq.core import network
from agentq.operations import doctor
from agentq.settings import Settings
from agentq.store import permissions
from agentq.store.store import Store
from tests.faults.agents import answer, script
from tests.faults.topologies import PASSWORD, Node, Sentinel, certificate, replicated, sentinel_url
from tests.operations.programs import AGENTQ, fetch, running
from tests.support.isolation import ROOT
from tests.support.waiting import until


class Credentials(redis.CredentialProvider):
    def get_credentials(self):
        return "default", PASSWORD


def errors(url, **settings):
    findings = doctor.examine(Settings(redis_url=url, **settings))
    return " ".join(f"{each.name}: {each.detail} {each.fix}" for each in findings if each.level == "error")


def documented_acl(namespace):
    block = re.search(
        r"ACL SETUSER agentq on >PASSWORD (.*?)```", (ROOT / "docs/how-to/redis.md").read_text(), re.DOTALL
    )
    return block[1].replace("agentq", namespace).split()


def add_user(node, rules):
    node.admin.execute_command("ACL", "SETUSER", "fleet", "reset", "on", ">fleet-secret", *rules)
    return f"redis://fleet:fleet-secret@127.0.0.1:{node.port}/0"


def asked_by_flower(settings):
    broker = Broker(settings)
    inspect = broker.control.inspect(timeout=60, limit=1)
    replies = [inspect.conf(), inspect.stats(), inspect.report()]
    broker.disconnect()
    assert all(replies)
    return json.dumps(replies)


@pytest.fixture
def node(own_servers, tmp_path):
    return Node(own_servers, tmp_path / "redis")


@pytest.fixture
def tls(tmp_path):
    """A port, the certificate, and the lines of configuration that serve TLS there."""
    (cert, key), port = certificate(tmp_path), network.free_port()
    return port, cert, [f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {cert}"]


def serving_tls(stack, folder, tls, *more):
    port, _, lines = tls
    return Node(stack, folder / "redis", *" ".join(f"--{line}" for line in (*lines, f"tls-port {port}", *more)).split())


@pytest.fixture(params=["options", "socket", "unchecked TLS", "client certificate", "provider", "Sentinel over TLS"])
def url(request, own_servers, tmp_path, tmp_path_factory):
    if request.param == "socket":
        path = tmp_path_factory.mktemp("s") / "r.sock"
        Node(own_servers, tmp_path / "redis", "--unixsocket", str(path))
        return f"redis+socket://:{PASSWORD}@{path}?virtual_host=2&socket_keepalive=true"
    if request.param in ("options", "provider"):
        place = f"127.0.0.1:{request.getfixturevalue('node').port}"
        if request.param == "provider":
            return f"redis://{place}?credential_provider=tests.faults.test_setups.Credentials"
        tuning = "health_check_interval=1&socket_timeout=5&retry_on_timeout=true&decode_responses=True&protocol=3"
        return f"redis://default:{PASSWORD}@{place}/3?{tuning}&max_connections=1&client_name=shop"
    port, cert, lines = tls = request.getfixturevalue("tls")
    if request.param == "unchecked TLS":
        serving_tls(own_servers, tmp_path, tls, "tls-auth-clients no")
        return f"rediss://:{PASSWORD}@localhost:{port}/0?ssl_cert_reqs=CERT_NONE"
    node = serving_tls(own_servers, tmp_path, tls)
    query = (
        f"?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={cert}&ssl_certfile={cert}&ssl_keyfile={cert.with_name('key.pem')}"
    )
    if request.param == "client certificate":
        return f"rediss://:{PASSWORD}@127.0.0.1:{port}/0{query}"
    node.port, watch = port, network.free_port()
    Sentinel(
        own_servers, tmp_path, node, *lines, f"tls-port {watch}", "tls-replication yes", password="sentinel-secret"
    )
    return sentinel_url(watch, query=f"{query}&sentinel_password=sentinel-secret")


def test_doctor_passes_and_a_fleet_works_with_what_a_celery_users_url_holds(url, rig_on):
    assert errors(url) == ""
    rig = rig_on(url)
    rig.configure(lease_seconds=600)  # So no sweep makes up for a message or a chord that fails.
    worker = rig.worker("-l", "INFO")

    assert rig.submit("r", ["a", "b"]).result(60) == answer("a", "b")
    shown = asked_by_flower(rig.store.settings) + worker.log.read_text()
    assert PASSWORD not in shown and "sentinel-secret" not in shown


def test_a_fleet_with_flower_and_a_celery_client_works_under_exactly_the_documented_acl(rig_on, own_servers, tmp_path):
    node, _ = replicated(own_servers, tmp_path, 1)
    rig = rig_on(node.url)
    url = add_user(node, documented_acl(rig.namespace))
    node.admin.config_resetstat()
    rig.configure(redis_url=url, redis_replicas=1)
    settings = Settings(redis_url=url, namespace=rig.namespace, redis_replicas=1)
    assert errors(url, namespace=rig.namespace, redis_replicas=1) == ""
    lengths = flower(own_servers, rig, [AGENTQ, "flower"])
    worker = rig.worker()

    assert rig.submit("r", ["a", "b"], ["helper:c"]).result(60) == f"{answer('a', 'b')}, {answer('c')}"
    with closing(Celery(broker=url, backend=url, set_as_current=False)) as sender:
        kwargs = {"agent": "parallel", "input": script("s", ["d"])}
        assert sender.send_task("agentq.run", kwargs=kwargs, queue=rig.namespace).get(60) == answer("d")
    node.admin.lpush(rig.namespace, "malformed")
    until(lambda: node.admin.exists(rig.store.key("malformed")))
    assert asked_by_flower(settings) and lengths()[rig.namespace] == 0
    worker.process.terminate()
    assert worker.process.wait(60) == 0

    assert node.admin.acl_log() == []
    used = {f"+{name.removeprefix('cmdstat_')}" for name in node.admin.info("commandstats")}
    spared = re.compile(r"\+(acl|auth|client|config|eval$|hello|info|replconf)")
    unchecked = {rule for rule in used if not spared.match(rule)} - checked_commands(settings)
    assert unchecked == set(), "Add these to store/permissions.py."


def checked_commands(settings):
    with closing(Store(settings, print)) as store:
        return {rule for rule, _ in permissions.commands(store)}


def test_doctor_checks_every_command_that_the_store_or_a_script_can_call(node):
    files = [*(ROOT / "agentq/store").glob("*.py"), *(ROOT / "agentq/store/lua").rglob("*.lua")]
    words = {word.lower() for file in files for word in re.findall(r"""["']([A-Z]+)["']""", file.read_text())}
    # The doctor itself needs EVAL, INFO may be forbidden, and the rest are checked with their subcommands or settings.
    called = {f"+{name}" for name in words & node.admin.command().keys() - {"eval", "info", "script", "wait"}}

    assert len(called) > 20
    assert called - checked_commands(Settings(redis_url="redis://127.0.0.1:1")) == set(), "Add these to permissions.py."


def test_doctor_names_each_key_and_channel_of_the_documented_acl_when_it_is_left_out(node):
    rules = documented_acl("agentq")
    for rule in (rule for rule in rules if rule[0] in "~&"):
        found = errors(add_user(node, [other for other in rules if other != rule]))
        assert rule in found, found


@pytest.mark.parametrize("command", ["brpop", "xadd", "evalsha", "subscribe", "time", "script|load"])
def test_doctor_names_a_command_that_the_user_lacks(node, command):
    assert f"refuses: +{command} " in errors(add_user(node, ["~*", "&*", "+@all", f"-{command}"]))


def test_doctor_names_a_command_that_was_renamed(own_servers, tmp_path):
    assert "refuses: +brpop " in errors(Node(own_servers, tmp_path, "--rename-command", "BRPOP", "").url)


def test_a_client_that_may_not_subscribe_still_gets_its_result(rig_on, node):
    rig = rig_on(node.url)
    rig.trap("long", "hold")
    rig.worker()
    run = rig.submit("r", ["long"])
    with Client(add_user(node, ["~*", "+@all"]), namespace=rig.namespace) as client, ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get(run.id).result, 600)
        until(node.admin.acl_log, "the refusal")
        rig.release("long")

        assert waiting.result(60) == answer("long")


def test_doctor_gives_the_cause_and_the_fix_of_each_wrong_way_to_a_sound_redis(own_servers, tmp_path, tls):
    port, cert, _ = tls
    node = serving_tls(own_servers, tmp_path, tls)
    sentinel = Sentinel(own_servers, tmp_path, node, password="another")
    secure, plain = f"rediss://:{PASSWORD}@127.0.0.1:{port}", f"://:{PASSWORD}@127.0.0.1:{node.port}"
    expected = {
        secure: "add ?ssl_ca_certs=FILE",
        f"{secure}?ssl_ca_certs={cert}.missing": "Check the files",
        f"{secure.replace('127.0.0.1', 'localhost')}?ssl_ca_certs={cert}": "ssl_check_hostname=false",
        f"rediss{plain}?socket_connect_timeout=0.2": "its port takes TLS",
        secure.replace("rediss", "redis"): "rediss://",
        f"redis{plain}/99": "End the URL with /0",
        f"sentinel{plain}": "not a Sentinel",
        f"redis://:another@127.0.0.1:{sentinel.port}": "begin AGENTQ_REDIS_URL with sentinel://",
        sentinel_url(sentinel.port): "sentinel_password",
        f"redis+socket://{tmp_path}/absent.sock": "No such file",
    }

    found = {url: errors(url) for url in expected}

    assert {url: found[url] for url, words in expected.items() if words not in found[url]} == {}
    assert PASSWORD not in "".join(found.values())
    with_login = sentinel_url(sentinel.port, query="?sentinel_password=another")
    assert "it watches 'mymaster'" in errors(with_login, redis_sentinel_master="main")
    with pytest.raises(ConfigError, match="credential_provider"):
        errors(f"redis{plain}?credential_provider=no.such.Class")


def test_doctor_tells_of_replicas_and_sentinels_that_a_failover_would_miss(own_servers, tmp_path):
    primary, _ = replicated(own_servers, tmp_path, 1)
    down, sentinel = network.free_port(), Sentinel(own_servers, tmp_path, primary, down_after=30_000)
    url = sentinel_url(down, sentinel.port)

    findings = doctor.examine(Settings(redis_url=url, redis_replicas=1))

    warnings = {finding.name: finding.detail for finding in findings if finding.level == "warning"}
    assert f":{down} names no primary" in warnings["sentinels"] and "wait for 1 of 1" in warnings["replicas"]
    assert errors(url, redis_replicas=2).startswith("replicas: ")
    assert primary.admin.keys() == []


def flower(stack, rig, command):
    """Starts Flower, and gives a function that reads its queue view."""
    port = network.free_port()
    environment = rig.environment | {"FLOWER_UNAUTHENTICATED_API": "true"}
    program = stack.enter_context(running([*command, f"--port={port}"], rig.folder / "flower.log", environment))
    program.until(lambda: fetch(f"http://127.0.0.1:{port}/healthcheck")[0] == 200, "Flower being up")

    def lengths():
        status, text = fetch(f"http://127.0.0.1:{port}/api/queues/length")
        assert status == 200, text
        return {queue["name"]: queue["messages"] for queue in json.loads(text)["active_queues"]}

    return lengths


def test_flowers_queue_view_goes_through_sentinels_with_a_password_and_a_failover(rig_on, own_servers, tmp_path):
    old, new = replicated(own_servers, tmp_path, 1)
    sentinel = Sentinel(own_servers, tmp_path, old, password=PASSWORD, down_after=30_000)
    rig = rig_on(sentinel_url(network.free_port(), sentinel.port))
    celery = [sys.executable, "-m", "celery", "-A", "tests.faults.victim", "flower", "--address=127.0.0.1"]
    lengths = flower(own_servers, rig, celery)
    old.admin.lpush(rig.namespace, "one")
    assert lengths()[rig.namespace] == 1

    sentinel.admin.execute_command("SENTINEL", "FAILOVER", "mymaster")
    until(lambda: sentinel.named() == new.port)
    new.admin.lpush(f"{rig.namespace}\x06\x163", "two")

    assert lengths()[rig.namespace] == 2
