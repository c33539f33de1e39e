"""Tools for testing agents. Only the model is scripted: Redis and the worker are real."""

from agentq.testing.script import ScriptedModel, call
from agentq.testing.server import Fault, MessagesServer

__all__ = ["Fault", "MessagesServer", "ScriptedModel", "call"]
