"""No container engine, cluster or systemd runs here. See docs/how-to/deploy.md for what these tests do instead."""

import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentq.operations import doctor
from agentq.settings import Settings
from agentq.testing import ScriptedModel
from tests.operations import manifests
from tests.operations.manifests import DEPLOY, SECRETS
from tests.operations.programs import AGENTQ, basic, fetch, running, samples
from tests.support.fleet import ROOT
from tests.support.programs import needs
from tests.support.waiting import until

PRODUCTION = tomllib.loads((ROOT / "config/production/agentq.toml").read_text())
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def check_a_stop_restarts_no_step(drain, grace):
    assert float(drain) > Settings(**PRODUCTION).step_timeout_seconds
    # After the drain a worker hands its steps back, sends its last spans and exits.
    assert float(grace) >= float(drain) + 20


@pytest.mark.parametrize(
    "read", [manifests.compose_containers, manifests.kubernetes_containers], ids=["compose", "k8s"]
)
def test_the_manifests_own_commands_pass_their_probes_and_run_a_job(read, tmp_path, api):
    needs("redis-server")
    needs("redis-cli")
    containers, machine = read(tmp_path), manifests.Machine(tmp_path)
    model = api(ScriptedModel({"case": {"kind": "question"}}, "We open at nine."))
    folder, token = manifests.image_folder(tmp_path / "app"), f"Bearer {SECRETS['AGENTQ_API_TOKEN']}"
    environments = {
        name: PATH | {variable: machine.text(value) for variable, value in container.environment.items()}
        for name, container in containers.items()
    }
    environments["worker"]["ANTHROPIC_BASE_URL"] = model.environment["ANTHROPIC_BASE_URL"]

    def passes(name, probe):
        if isinstance(probe, str):
            return fetch(machine.text(probe))[0] == 200
        command = machine.command(probe)
        return subprocess.run(command, env=environments[name], capture_output=True).returncode == 0

    def listens(name):
        return name not in ("api", "flower") or fetch(machine.text(f"http://127.0.0.1:{ports[name]}/"))[0]

    ports, programs = {"api": 8000, "flower": 5555}, {}
    assert not any(passes(name, probe) for name, container in containers.items() for probe in container.probes)
    with ExitStack() as stack:
        for names in (["redis"], ["worker", "api", "flower"]):
            for name in names:
                command, log = machine.command(containers[name].command), tmp_path / f"{name}.log"
                programs[name] = stack.enter_context(running(command, log, environments[name], folder))
            for name in names:
                for probe in containers[name].probes:
                    programs[name].until(lambda name=name, probe=probe: listens(name) and passes(name, probe), probe)

        runs, tasks = machine.text("http://127.0.0.1:8000/v1/runs"), machine.text("http://127.0.0.1:5555/api/tasks")
        job = json.dumps({"agent": "support", "input": {"customer": "c-1", "text": "When do you open?"}}).encode()
        assert fetch(runs, body=job)[0] == fetch(tasks)[0] == 401
        assert fetch(tasks, basic(SECRETS["FLOWER_BASIC_AUTH"]))[0] == 200
        run = json.loads(fetch(runs, token, job)[1])["id"]
        until(lambda: json.loads(fetch(f"{runs}/{run}", token)[1]).get("output") == "We open at nine.", "the reply")

        findings = doctor.examine(Settings(redis_url=environments["api"]["AGENTQ_REDIS_URL"]))
        assert [finding.name for finding in findings if finding.level != "ok"] == []
        if read is manifests.kubernetes_containers:
            assert list(values_as_keda_reads_them(machine)) == [0, 0]

        check_a_stop_restarts_no_step(environments["worker"]["AGENTQ_DRAIN_SECONDS"], containers["worker"].grace)
        programs["worker"].process.terminate()
        assert programs["worker"].process.wait(45) == 0


def values_as_keda_reads_them(machine):
    items = manifests.kubernetes()
    scaled = items["ScaledObject", "agentq-worker"]["spec"]
    assert "replicas" not in items["Deployment", scaled["scaleTargetRef"]["name"]]["spec"]
    for trigger in scaled["triggers"]:
        (secret,) = items["TriggerAuthentication", trigger["authenticationRef"]["name"]]["spec"]["secretTargetRef"]
        wanted = trigger["metadata"]
        assert (wanted["format"], wanted["authMode"], secret["parameter"]) == ("prometheus", "bearer", "token")
        assert int(wanted["targetValue"]) <= PRODUCTION["concurrency"]
        text = fetch(machine.text(wanted["url"]), f"Bearer {SECRETS[secret['key']]}")[1]
        yield samples(text)[wanted["valueLocation"],]


def test_in_compose_workers_scale_redis_keeps_its_data_and_no_port_faces_the_network(tmp_path):
    services = manifests.compose(tmp_path)

    assert not {"ports", "container_name"} & services["worker"].keys()
    assert ("volume", "/data") in [(volume["type"], volume["target"]) for volume in services["redis"]["volumes"]]
    assert int(services["api"]["mem_limit"]) == Settings().server_memory_mb * 2**20
    assert not services["api"].get("tmpfs")
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"] * 2
    assert [name for name, service in services.items() if "ANTHROPIC_API_KEY" in service["environment"]] == ["worker"]


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_refuses_to_start_without_a_secret_of_the_example(tmp_path, missing):
    command = manifests.compose_command(tmp_path, SECRETS | {missing: ""})

    refused = subprocess.run([*command, "config"], capture_output=True, text=True)

    assert refused.returncode and f"{missing} is missing a value" in refused.stderr
    assert f"\n{missing}=\n" in (DEPLOY / ".env.example").read_text()


def test_each_kubernetes_service_leads_to_its_pods_and_none_runs_as_root():
    items = manifests.kubernetes()
    pods = {name: item["spec"]["template"] for (_, name), item in items.items() if "template" in item.get("spec", ())}

    assert [pod["spec"]["securityContext"]["runAsNonRoot"] for pod in pods.values()] == [True] * 4
    for name in ("agentq-api", "agentq-flower", "agentq-redis"):
        service = items["Service", name]["spec"]
        chosen = [
            each for each, pod in pods.items() if service["selector"].items() <= pod["metadata"]["labels"].items()
        ]
        assert chosen == [name]
        assert service["ports"][0]["targetPort"] == pods[name]["spec"]["containers"][0]["ports"][0]["name"]


def test_in_kubernetes_the_server_has_the_memory_that_it_counts_on_and_stays_in_its_service_through_an_outage():
    (server,) = manifests.kubernetes()["Deployment", "agentq-api"]["spec"]["template"]["spec"]["containers"]

    assert server["resources"]["limits"]["memory"] == f"{Settings(**PRODUCTION).server_memory_mb}Mi"
    assert server["readinessProbe"]["httpGet"]["path"] == "/healthz"


def test_the_dockerfile_copies_only_what_the_context_holds_and_drops_root():
    allowed = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    sources = [word for line in manifests.instructions("COPY") if "--from" not in line for word in line.split()[:-1]]
    extras = re.search(r'"\.\[(.*)\]"', (DEPLOY / "Dockerfile").read_text())[1].split(",")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert all((ROOT / source).exists() for source in sources)
    assert {source.partition("/")[0] for source in sources} == set(allowed)
    assert set(extras) <= project["optional-dependencies"].keys()
    # Kubernetes can tell only from a number that a user is not root.
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", *manifests.instructions("USER"))


def test_the_systemd_units_are_valid_and_run_the_same_commands_as_compose(tmp_path):
    containers = manifests.compose_containers(tmp_path)
    units = {path.name: path.read_text() for path in (DEPLOY / "systemd").iterdir()}
    for name, text in units.items():
        (tmp_path / name).write_text(text.replace("/opt/agentq/venv/bin/agentq", AGENTQ))

    # It reports an unknown key in words alone, with no exit status.
    said = subprocess.run(
        [needs("systemd-analyze"), "verify", *(tmp_path / name for name in units)], capture_output=True, text=True
    )

    assert (said.returncode, [line for line in said.stderr.splitlines() if "agentq" in line]) == (0, [])
    for role, name in (("worker", "worker@"), ("api", "api"), ("flower", "flower")):
        (command,) = re.findall(r"^ExecStart=\S*/(.*)$", units[f"agentq-{name}.service"], re.MULTILINE)
        assert command == " ".join(containers[role].command).replace("0.0.0.0", "127.0.0.1")
    numbers = dict(re.findall(r"(\w+)=(\d+)$", units["agentq-worker@.service"], re.MULTILINE))
    check_a_stop_restarts_no_step(numbers["AGENTQ_DRAIN_SECONDS"], numbers["TimeoutStopSec"])
