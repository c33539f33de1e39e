"""Tools for testing agents. Only the model is scripted: Redis and the worker are real."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentq.testing.harness import local_client, next_pending
    from agentq.testing.mocks import ToolMock, mock_tool
    from agentq.testing.probe import Probe
    from agentq.testing.script import ScriptedModel, call
    from agentq.testing.server import Fault, MessagesServer

# Imported on first use, because pytest loads this package's plugin in every project that has agentq installed.
_MODULES = {
    "harness": "local_client next_pending",
    "mocks": "ToolMock mock_tool",
    "probe": "Probe",
    "script": "ScriptedModel call",
    "server": "Fault MessagesServer",
}

__all__ = [
    "Fault", "MessagesServer", "Probe", "ScriptedModel", "ToolMock", "call", "local_client", "mock_tool",
    "next_pending",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"agentq.testing.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'agentq.testing' has no attribute {name!r}")
