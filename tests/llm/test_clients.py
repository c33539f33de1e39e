"""The cache of SDK clients."""

import subprocess
import sys

from tests.support.waiting import PATIENCE

FORKING = """
import os, signal, threading
from agentq.llm.clients import ClientCache

cache, building = ClientCache(), threading.Event()
threading.Thread(target=cache.get, args=["a", lambda: building.set() or threading.Event().wait()], daemon=True).start()
building.wait()
if not os.fork():
    signal.alarm(10)
    print(cache.get("a", lambda: "the child's own"), flush=True)
    os._exit(0)
os.wait()
"""


def test_a_child_that_is_forked_while_its_parent_builds_a_client_can_build_one():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=PATIENCE, check=True)

    assert done.stdout == "the child's own\n"
