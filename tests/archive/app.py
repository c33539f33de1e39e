import os
import signal
from pathlib import Path

from agentq import App
from agentq.store import copying, scripts
from tests.support.runs import echoing

app = App(echoing())


def dying_once(module, name):
    """The worker is killed as it comes to this function, if the test has left a file with the function's name."""
    original = getattr(module, name)

    def trapped(*arguments, **keywords):
        try:
            Path(os.environ["TEST_LEDGER"], name).unlink()
        except FileNotFoundError:
            return original(*arguments, **keywords)
        return os.kill(os.getpid(), signal.SIGKILL)

    setattr(module, name, trapped)


dying_once(copying, "_copy_space")
dying_once(scripts, "finish_copy")
