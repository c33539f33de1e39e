"""What a process that ran agents leaves behind."""

import os
import subprocess
import sys

from tests.support.waiting import PATIENCE

IMPATIENT = """
import signal
from agentq import Agent
from agentq.celery.embedded import EmbeddedHost
from agentq.testing import ScriptedModel

Agent("chat", model=ScriptedModel("Hello.")).invoke("Hi.")
signal.signal(signal.SIGINT, signal.default_int_handler)
EmbeddedHost.stop = lambda self: signal.raise_signal(signal.SIGINT)
"""


def test_a_ctrl_c_while_the_embedded_worker_stops_still_removes_the_private_redis(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}

    ended = subprocess.run([sys.executable, "-c", IMPATIENT], env=environment, capture_output=True, timeout=PATIENCE)

    assert (ended.returncode, ended.stderr, list(tmp_path.iterdir())) == (0, b"", [])
