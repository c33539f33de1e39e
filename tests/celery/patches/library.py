"""For tests of what the patches assume of Celery and kombu."""

import inspect
import subprocess
import sys
import textwrap

from celery import Celery

from tests.support.fleet import ROOT
from tests.support.waiting import PATIENCE


def assert_overrides(patch, **parameters):
    """Each keyword is a method that `patch` overrides, with the names of the parameters that the library gives it."""
    for name, expected in parameters.items():
        assert name in vars(patch), f"{patch.__name__} does not override {name}."
        stock = getattr(patch.__mro__[1], name, None)
        assert stock, f"The library no longer has {name}, so {patch.__module__} overrides nothing."
        found = " ".join(list(inspect.signature(stock).parameters)[1:])
        assert found == expected, f"The library's {name} now takes ({found}). Check {patch.__module__} against it."


def stock_app(**settings):
    """An app with none of the patches, on a broker in memory."""
    app = Celery("stock", broker="memory://", backend="cache+memory://", set_as_current=False, fixups=[])
    app.conf.update(settings)
    return app


def output_of(program, *arguments):
    """Runs a program in a process of its own, as a test must that touches the globals of Celery's worker."""
    command = [sys.executable, "-c", textwrap.dedent(program), *arguments]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.strip()
