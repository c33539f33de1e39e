import re
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(__file__).with_name("wiring_sample.py")
STRATEGIES = SAMPLE.parents[1] / "strategies" / "wires.py"
# Only agentq's own types and pydantic's matter here, and reading the other libraries takes most of a minute.
CONFIG = """
[mypy]
strict = True
follow_imports = skip
[mypy-agentq.*,pydantic.*,pydantic_core.*]
follow_imports = silent
"""


def test_mypy_rejects_each_wrong_wire_and_typo_and_accepts_the_rest(tmp_path):
    (tmp_path / "mypy.ini").write_text(CONFIG)
    command = [sys.executable, "-m", "mypy", "--config-file", tmp_path / "mypy.ini", "--cache-dir", tmp_path]

    report = subprocess.run([*command, SAMPLE, STRATEGIES], cwd=SAMPLE.parents[2], capture_output=True, text=True)

    found = {(int(line), code) for line, code in re.findall(r"sample.py:(\d+): error: .*\[(.+)\]", report.stdout)}
    lines = enumerate(SAMPLE.read_text().splitlines(), 1)
    marked = {(number, line.rpartition(" ")[2]) for number, line in lines if "  # error: " in line}
    assert found == marked, report.stdout + report.stderr
    assert STRATEGIES.name not in report.stdout, report.stdout
