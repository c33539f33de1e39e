import io
import logging
import os
import signal
import sys
from dataclasses import dataclass
from functools import cache
from json import loads

import pytest
from typer.main import get_command

from agentq.cli import main

# Typer builds every command's parser at each call, which would take most of these tests' time.
built_once = cache(get_command)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return loads(self.out)


@pytest.fixture
def agentq(monkeypatch, capfd, tmp_path):
    """Runs a command in this process, which is many times cheaper than starting one, and undoes what it changed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("typer.main.get_command", built_once)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)

    def command(*words, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["agentq", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        variables, hook, modules = dict(os.environ), sys.excepthook, set(sys.modules)
        capfd.readouterr()
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            for name in os.environ.keys() - variables.keys():
                del os.environ[name]
            os.environ |= variables
            sys.excepthook = hook
            for name in sys.modules.keys() - modules:
                if (module := sys.modules[name]) and str(vars(module).get("__file__")).startswith(str(tmp_path)):
                    del sys.modules[name]
        return Outcome(ended.value.code, *capfd.readouterr())

    return command


@pytest.fixture
def host(local, monkeypatch):
    """`host(*agents)` puts them on the embedded worker, and points the commands at it."""

    def start(*agents):
        client = local(*agents)
        monkeypatch.setenv("AGENTQ_REDIS_URL", client._core.settings.redis_url)
        monkeypatch.setenv("AGENTQ_NAMESPACE", client._core.settings.namespace)
        return client

    return start
