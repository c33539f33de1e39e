import os
import re
import subprocess
import sys

import pytest

from agentq import Agent, ToolError
from agentq.demo import script
from agentq.demo.tree import Tree
from agentq.testing import Fault, ScriptedModel, call
from tests.cli.commands import Command
from tests.support.fleet import ROOT


@pytest.fixture
def project(tmp_path):
    files = {
        "project/src/main.py": "import \x1b[2J util\n" + "x\n" * 29,
        "project/src/util.py": "def util(): ...\n" * 7,
        "project/README.md": "# Hello\nSee util",
        "project/logo.png": "\0",
        "project/.env": "secret\n" * 99,
        "outside/key": "secret\n" * 99,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "project/link").symlink_to(tmp_path / "outside")
    os.mkfifo(tmp_path / "project/pipe")
    return tmp_path / "project"


@pytest.mark.parametrize("path", ["../outside/key", "{}/outside/key", "link/key", ".env", "pipe", "logo.png", "a\0"])
def test_the_tools_read_only_the_trees_own_visible_text(project, path):
    with pytest.raises(ToolError):
        Tree(project).read_file(path.format(project.parent), 1, 10)
    with pytest.raises(ToolError):
        Tree(project).list_folder(os.path.dirname(path.format(project.parent)) or path)
    assert Tree(project).search("secret").files == 0


def test_the_demo_runs_from_a_built_wheel_and_recovers_from_a_killed_worker(project, tmp_path, api):
    site, elsewhere = tmp_path / "site", api(ScriptedModel())
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["install", "-q", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *install, "--target", site, wheel], check=True)
    installed = {"program": [sys.executable, site / "bin/agentq"], "PYTHONPATH": str(site)}
    # The checkout is installed too, so the wheel's copy says when it is the one in use.
    with (site / "agentq/__init__.py").open("a") as package:
        package.write(f"with open({str(tmp_path / 'uses')!r}, 'a') as uses: uses.write('.')\n")

    with Command(tmp_path, "demo", project, "--kill-worker", **installed, **elsewhere.environment) as demo:
        assert demo.wait() == 0

    assert (tmp_path / "uses").read_text() == "....."  # The command, two workers and their guardians.
    assert demo.out.startswith("3 text files, 39 lines (.py 37, .md 2).")
    assert "src/util.py: 7 lines; 'util' appears in 3 files" in demo.out
    assert r"import \x1b[2J util" in demo.out
    assert "The model is scripted, not Claude" in demo.err
    killed, survivor = re.search(r"Killed (\S+).*\n(\S+) took over [1-4] step", demo.err, re.DOTALL).groups()
    assert {killed, survivor} == {"worker-1", "worker-2"}
    assert re.search(rf"lost +read_file .* {killed} ", demo.err)
    assert re.search(rf"done +read_file .* {survivor} .* attempt 2", demo.err)
    assert "Finished steps run again: 0." in demo.err
    assert elsewhere.requests == []
    assert demo.left_nothing()
    with Command(tmp_path, "init", **installed) as init:
        assert init.wait() == 0


def test_with_a_model_the_demo_uses_the_users_account_and_sigterm_leaves_nothing(project, tmp_path, api):
    server = api(ScriptedModel(call("read_file", path="README.md"), Fault(kind="hang", text="So far")))

    with Command(tmp_path, "demo", project, "--model", "claude-x", terminal=True, **server.environment) as demo:
        demo.expect("So far")
        demo.process.terminate()
        assert demo.wait() == 143

    assert {request["model"] for request in server.requests} == {"claude-x"}
    assert "# Hello" in str(server.requests[1]["messages"])
    assert "scripted" not in demo.err
    assert demo.err.rfind("\x1b[?25h") > demo.err.rfind("\x1b[?25l"), "the cursor is shown again"
    assert demo.left_nothing()


def test_the_script_reports_an_empty_tree(local, tmp_path):
    tree = Tree(tmp_path)
    agent = Agent("survey", tools=[tree.list_folder, tree.measure], model=ScriptedModel(default=script.answer))

    assert local(agent).submit("survey", "Go").result(60) == "The tree holds no text files."
