"""The Celery app that hosts agents."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from agentq.agent import Agent, hosted
from agentq.celery import entry
from agentq.celery.app import Host
from agentq.client import submission
from agentq.client.client import Client
from agentq.engine.runtime import Runtime
from agentq.errors import ConfigError
from agentq.local.session import Session
from agentq.settings import Settings


class App(Host):
    """`celery -A module worker` and `agentq worker -A module` both run it. Keywords are settings.

    Building it checks every graph, and connects to nothing.
    """

    def __init__(self, *agents: Agent[Any], **settings: Any) -> None:
        if not agents:
            raise ConfigError("An app needs at least one agent: App(Agent('name', ...)).")
        blueprints = hosted(agents)
        super().__init__(Settings(**settings))
        self.agents = {agent.name: agent for agent in agents}
        self.host(Runtime(self.settings, blueprints, self.outbound))
        entry.register(self, submission.submit)

    @contextmanager
    def local(self) -> Iterator[Client]:
        """A client whose runs execute in this process, on a private Redis that starts empty."""
        with closing(Session(self.runtime.agents.values(), self.settings)) as session:
            yield session.client
