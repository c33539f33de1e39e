"""`nohup agentq ... &` in a script starts with SIGHUP, SIGINT and SIGQUIT ignored, and hands that to its children."""

import signal
import sys

import pytest

from tests.cli.commands import Command

IN_THE_BACKGROUND = ("sh", "-c", 'trap "" HUP INT QUIT; exec "$@" <&-', "sh", sys.executable, "-m", "agentq")
ECHO = """
from agentq import Agent, App
from agentq.testing import ScriptedModel

def echo(text: str) -> str:
    return text

app = App(Agent("echo", strategy=echo, model=ScriptedModel()))
"""


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_dev_in_the_background_outlives_its_terminal_and_leaves_nothing_when_it_ends(agentq, tmp_path, number, code):
    (tmp_path / "agent.py").write_text(ECHO)

    with Command(tmp_path, "dev", "--no-flower", program=IN_THE_BACKGROUND) as dev:
        dev.expect("Ready.")
        dev.process.send_signal(signal.SIGHUP)
        assert agentq("submit", "echo", "still here", "--wait").out == "still here\n"
        dev.process.send_signal(number)
        assert dev.wait() == code

    assert dev.left_nothing()
