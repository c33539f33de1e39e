"""Reads deploy/ with the programs that it is written for, and maps its containers onto this machine."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass

import yaml

from agentq.core.network import free_port
from tests.support.fleet import ROOT
from tests.support.programs import needs

DEPLOY = ROOT / "deploy"
SECRETS = {
    "REDIS_PASSWORD": "redispassword",
    "AGENTQ_API_TOKEN": "a-token-that-is-long-enough-to-pass",
    "FLOWER_BASIC_AUTH": "operator:letmein",
    "ANTHROPIC_API_KEY": "not-a-real-key",
}


@dataclass
class Container:
    command: list
    environment: dict
    probes: list
    """Command lines, and URLs."""
    grace: float


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def instructions(name):
    """The arguments of each such instruction in the Dockerfile."""
    return re.findall(rf"^{name} (.*)$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)


def image_folder(folder):
    """The working folder that the Dockerfile's last stage makes."""
    folder.mkdir()
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    for *sources, target in map(str.split, re.findall(r"^COPY (?!--from)(.*)$", last_stage, re.MULTILINE)):
        for source in sources:
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, folder / target)
    return folder


def compose_command(folder, secrets):
    (folder / "secrets.env").write_text("".join(f"{name}={value}\n" for name, value in secrets.items()))
    # The shell's own variables would override the file's.
    unset = [word for name in SECRETS for word in ("-u", name)]
    return ["env", *unset, needs("docker-compose"), "-f", DEPLOY / "compose.yaml", "--env-file", folder / "secrets.env"]


def compose(folder):
    return json.loads(output(*compose_command(folder, SECRETS), "config", "--format", "json"))["services"]


def kubernetes():
    built = yaml.safe_load_all(output(needs("kustomize"), "build", DEPLOY / "kubernetes/keda"))
    return {(item["kind"], item["metadata"]["name"]): item for item in built}


def seconds(duration):
    """From Go's spelling, such as 1h0m30s."""
    return sum(int(count) * {"h": 3600, "m": 60, "s": 1}[unit] for count, unit in re.findall(r"(\d+)(\w)", duration))


def compose_containers(folder):
    containers = {}
    for name, service in compose(folder).items():
        mounts = {volume["target"]: volume["source"] for volume in service.get("volumes", ())}
        command = [mounts.get(word, word) for word in service["command"]]
        entry = json.loads(*instructions("ENTRYPOINT")) if "build" in service else []
        kind, *check = service["healthcheck"]["test"]
        assert kind == "CMD"
        grace = seconds(service.get("stop_grace_period", "10s"))
        containers[name] = Container(entry + command, service["environment"], [check], grace)
    return containers


def kubernetes_containers(folder):
    items = kubernetes()
    return {
        name.removeprefix("agentq-"): _container(item["spec"]["template"]["spec"], items, folder)
        for (kind, name), item in items.items()
        if kind in ("Deployment", "StatefulSet")
    }


def _container(pod, items, folder):
    (container,) = pod["containers"]
    environment, files = {}, {}

    def expand(text):
        return re.sub(r"\$\((\w+)\)", lambda found: environment[found[1]], text)

    for variable in container["env"]:
        secret = variable.get("valueFrom", {}).get("secretKeyRef")
        environment[variable["name"]] = SECRETS[secret["key"]] if secret else expand(variable["value"])
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in (volume for volume in pod["volumes"] if "configMap" in volume):
        for name, text in items["ConfigMap", volume["configMap"]["name"]]["data"].items():
            (folder / name).write_text(text)
            files[f"{mounts[volume['name']]}/{name}"] = str(folder / name)
    words = container.get("command", json.loads(*instructions("ENTRYPOINT"))) + container.get("args", [])
    ports = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
    probes = [container[name] for name in ("startupProbe", "livenessProbe", "readinessProbe") if name in container]
    commands = [probe["exec"]["command"] for probe in probes if "exec" in probe]
    gets = [probe["httpGet"] for probe in probes if "httpGet" in probe]
    urls = [f"http://127.0.0.1:{ports[get['port']]}{get['path']}" for get in gets]
    grace = pod.get("terminationGracePeriodSeconds", 30)
    return Container([files.get(word, expand(word)) for word in words], environment, commands + urls, grace)


class Machine:
    """Stands in for the containers' network and their /tmp. Nothing else in a command line is changed."""

    def __init__(self, folder):
        self.redis_port = str(free_port())
        self._places = {
            "@agentq-redis:6379": f"@127.0.0.1:{self.redis_port}",
            "@redis:6379": f"@127.0.0.1:{self.redis_port}",
            "agentq-api.agentq.svc": "127.0.0.1",
            "0.0.0.0": "127.0.0.1",
            "8000": str(free_port()),
            "5555": str(free_port()),
            "/tmp/heartbeat": str(folder / "heartbeat"),
        }

    def text(self, text):
        known = "|".join(rf"(?<!\w){place}\b" if place.isdigit() else re.escape(place) for place in self._places)
        return re.sub(known, lambda found: self._places[found[0]], text)

    def command(self, words):
        program, *rest = map(self.text, words)
        if program == "redis-server":
            return [program, *rest, "--bind", "127.0.0.1", "--port", self.redis_port]
        return [program, *(["-p", self.redis_port] if program == "redis-cli" else []), *rest]
