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
    """The Celery app that runs agents. `celery -A shop worker` and `agentq worker -A shop` both start it.

        app = App(Agent("support", tools=[look_up]), concurrency=64)

    Building it checks every graph, and connects to nothing.

    Args:
        agents: The agents that its workers run. Those that they use as tools come with them.
        settings: Any of `Settings`, by name. These win over the environment and `agentq.toml`.

    Raises:
        ConfigError: There is no agent, two have one name, a graph cannot run, or a setting is not valid.
    """

    def __init__(self, *agents: Agent[Any], **settings: Any) -> None:
        if not agents:
            raise ConfigError("An app needs at least one agent: App(Agent('name', ...)).")
        blueprints = hosted(agents)
        super().__init__(Settings(**settings))
        self.agents = {agent.name: agent for agent in agents}
        self.host(Runtime(self.settings, blueprints, self.outbound))
        entry.register(self, submission.submit)
        if any(tool._task for agent in blueprints for tool in agent.declared_tools()):
            # The project's own workers may load this app too, and can then reply with no further import.
            import agentq.celery.replies  # noqa: F401

    @contextmanager
    def local(self) -> Iterator[Client]:
        """A client whose runs execute in this process, on a private Redis that starts empty.

            with app.local() as client:
                print(client.submit("support", "Where is my order?").result(60))

        Leaving the block abandons the runs that have not ended.

        Raises:
            Unavailable: No `redis-server` of version 7 or later could be started.
            ConfigError: It is called inside a Celery task, or in a fork of a process that has used it.
        """
        with closing(Session(self.runtime.agents.values(), self.settings)) as session:
            yield session.client
