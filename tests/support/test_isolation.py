import subprocess
import sys

from tests.support.waiting import PATIENCE

AS_A_TEST_RUN = """
import signal, subprocess
from tests.support import isolation

isolation.reset_signals()
signal.raise_signal(signal.SIGHUP)
print(*(subprocess.call(["sh", "-c", f"ulimit -c 0; kill -{name} $$"]) for name in ("HUP", "INT", "QUIT")))
"""


def test_children_heed_the_signals_that_nohup_and_a_background_job_ignore():
    command = ["sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh", sys.executable, "-c", AS_A_TEST_RUN]

    assert subprocess.check_output(command, text=True, timeout=PATIENCE).split() == ["-1", "-2", "-3"]
