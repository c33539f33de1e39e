"""Which code counts towards an agent's version."""

import os
import subprocess
import sys
import sysconfig

from tests.support.isolation import ROOT

PROGRAM = """
import sys
sys.path += sys.argv[1:]
from agentq import Agent
versions = [Agent("a")._blueprint.version]
for name in ("a_library", "own_module"):
    __import__(name)
    versions.append(Agent("a")._blueprint.version)
print(*map(versions.index, versions))
"""


def test_a_module_of_the_project_counts_and_a_library_outside_the_usual_folder_does_not(tmp_path):
    base, project = tmp_path / "user", tmp_path / "project"
    libraries = base / sysconfig.get_path("purelib", sysconfig.get_preferred_scheme("user"), {"userbase": "."})
    for folder, name in ((libraries, "a_library"), (project, "own_module")):
        folder.mkdir(parents=True)
        (folder / f"{name}.py").write_text(f"name = {name!r}")

    command = [sys.executable, "-c", PROGRAM, libraries, project]
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONUSERBASE": str(base)}, text=True)

    assert printed.split() == ["0", "0", "2"]
