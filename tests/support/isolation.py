"""Makes the tests, and the processes that they start, the same however pytest was started."""

import os
import signal
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

_SETTINGS = ("ANTHROPIC_", "AGENTQ_", "CELERY_", "FLOWER_", "OTEL_")
# Rich, Typer and pytest choose widths and colours by these.
_DISPLAY = ("COLUMNS", "LINES", "TERMINAL_WIDTH", "NO_COLOR", "FORCE_COLOR", "PY_COLORS", "TTY_", "GITHUB_ACTIONS")
_PYTHON = (
    "LC_",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONIOENCODING",
    "PYTHONOPTIMIZE",
    "PYTHONSAFEPATH",
    "PYTHONUNBUFFERED",
    "PYTHONUTF8",
    "PYTHONWARNINGS",
)


def reset_variables():
    for name in list(os.environ):
        if name.startswith(_SETTINGS + _DISPLAY + _PYTHON) or name.lower().endswith("_proxy"):
            del os.environ[name]
    # Nothing listens on this port, so a test that forgets its scripted model reaches nobody.
    os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
    os.environ |= {"LANG": "C.UTF-8", "TERM": "xterm", "PYTHONPATH": str(ROOT)}
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def reset_signals():
    """A shell's background job ignores SIGINT and SIGQUIT, and nohup SIGHUP. Every child would inherit that.

    No child inherits a handler, so one that does nothing lets this process alone go on ignoring a signal.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *unused: None)
