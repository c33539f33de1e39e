"""What the tasks of one namespace share in a worker process."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

from agentq.core import budget
from agentq.core.signals import Abandoned, Misfit
from agentq.engine import pricing
from agentq.engine.formats import format_of
from agentq.engine.outbound import Outbound
from agentq.engine.playback import Playback
from agentq.engine.relay import Relay
from agentq.errors import ConfigError, Unavailable
from agentq.graph.blueprint import Blueprint
from agentq.graph.outline import outline
from agentq.llm import endpoints
from agentq.settings import Settings
from agentq.store import catalogue, event_log
from agentq.store.catalogue import Listing
from agentq.store.prices import FleetPrices
from agentq.store.records import Echo, millis
from agentq.store.store import Store
from agentq.store.sweeps import Sweeper

T = TypeVar("T")

log = logging.getLogger("agentq")


class PatientStore(Store):
    """Waits out an outage, so that a reply which arrives during one is committed after it."""

    giving_up: threading.Event

    def _reach(self, call: Callable[[], T]) -> T:
        while True:
            with suppress(Unavailable):
                return call()
            if self.giving_up.wait(0.2):
                raise Abandoned


class Revocable(Protocol):
    relayed_at: float
    """When the relay last found that its step is still its own."""

    def revoke(self) -> None:
        """Tells an attempt that its step is no longer its own."""


class Runtime:
    def __init__(
        self,
        settings: Settings,
        agents: Iterable[Blueprint],
        outbound: Outbound,
        only_queue: str | None = None,
    ) -> None:
        self.settings = settings
        self.outbound = outbound
        self.agents = {agent.name: agent for agent in agents}
        self.attempts: dict[str, Revocable] = {}
        """Those that run in this process, by token."""
        self.worker = socket.gethostname()
        self.main_pid = os.getpid()
        self.giving_up = threading.Event()
        self.sweeper: Sweeper | None = None
        self.courier: Callable[[], bool] | None = None
        """Serves one Message Batch, if any is due."""
        self.playback: Playback | None = None
        self.blueprints_of: Callable[[Any], Iterable[Blueprint]] | None = None
        """Set for `Agent.invoke`, where no app lists the agents that may be started as child runs."""
        self.end_hook_retries = 20
        """With their back-off, about 13 minutes."""
        self._hosting = threading.Lock()
        self._only_queue = only_queue
        send = partial(outbound.send_wakeups, settings.namespace)
        self.store = PatientStore(settings, send, self._echo)
        self.store.giving_up = self.giving_up
        if self.store.has_archive:
            self.store.archive.close()  # A missing extra is reported now. This connects to nothing.
        self.relay = Relay(self.store)
        # Renewals have a connection of their own, so that they never wait behind the steps' commits.
        self.keeper_store = Store(settings, send, self._echo, 2)
        self.prices = FleetPrices(self.store)
        # A fleet may have prices of its own, and nothing connects here. Its clients refuse such a budget instead.
        if self.is_local or "redis_url" not in settings.model_fields_set:
            for agent in self.agents.values():
                if agent.budget and agent.budget.usd and (gaps := self.prices.own.gaps(pricing.of_agent(agent))):
                    raise ConfigError(
                        f"{gaps[0].refusal} The fleet's prices count only on a worker that is given its redis_url."
                    )

    @property
    def is_local(self) -> bool:
        """Whether it serves runs on a private Redis, which have one queue."""
        return self._only_queue is not None

    @property
    def in_child_process(self) -> bool:
        return os.getpid() != self.main_pid

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: agent.version for name, agent in self.agents.items()}

    @cached_property
    def end_hook_timeouts(self) -> dict[str, int] | None:
        """By agent, for those that have an `on_end` hook."""
        return {name: each.end_hook_timeout for name, each in self.listings.items() if each.end_hook_timeout} or None

    def agent(self, name: str) -> Blueprint:
        if name not in self.agents:
            raise Misfit(f"the worker {self.worker} does not host the agent {name!r}.")
        return self.agents[name]

    def host_on_demand(self, name: str, agent: object) -> None:
        with self._hosting:
            if self.blueprints_of and name not in self.agents:
                agents = {each.name: each for each in self.blueprints_of(agent)} | self.agents
                self.versions = {name: each.version for name, each in agents.items()}
                self.listings = {name: self._listing(each) for name, each in agents.items()}
                self.agents = agents
                catalogue.publish(self.store, self.listings.values())

    def queue(self, name: str) -> str:
        return self._only_queue or f"{self.settings.namespace}.{name}"

    def queues(self, agent: Blueprint) -> list[str]:
        return sorted({self.queue(name) for name in (agent.name, *agent.named_queues())})

    def listing(self, name: str) -> Listing:
        self.agent(name)
        return self.listings[name]

    @cached_property
    def listings(self) -> dict[str, Listing]:
        return {name: self._listing(agent) for name, agent in self.agents.items()}

    def revoke_all(self) -> None:
        for attempt in list(self.attempts.values()):
            attempt.revoke()

    def presence(self, queues: Iterable[str], concurrency: int) -> dict[str, str | int]:
        """What a sweep records of this worker."""
        agents = " ".join(self.agents)
        return {"name": self.worker, "queues": " ".join(queues), "agents": agents, "concurrency": concurrency}

    def close(self) -> None:
        self.giving_up.set()
        self.store.close()
        self.keeper_store.close()

    def _listing(self, agent: Blueprint) -> Listing:
        needs, own_prices = pricing.of_agent(agent), self.settings.prices
        return Listing(
            name=agent.name,
            description=agent.description,
            input_schema=agent.graph.start.input.schema(),
            output_schema=agent.graph.finish.output.schema(),
            node_inputs={path: node.input.schema() for path, node in agent.nodes.items()},
            queue=self.queue(agent.name),
            queues=self.queues(agent),
            model=agent.model.name,
            endpoint=None if (key := endpoints.only_key(agent.model)) == agent.model.name else key,
            priced=not self.prices.own.gaps(needs),
            price_needs=needs,
            prices={need.model: own_prices[need.model].model_dump() for need in needs if need.model in own_prices},
            key_owners=endpoints.key_owners(agent.model),
            max_steps=agent.max_steps,
            retention=millis(agent.retention or self.settings.run_retention_seconds),
            thread_retention=millis(self.settings.thread_retention_seconds),
            budget=budget.measures(agent.budget) if agent.budget else None,
            tenant_concurrency=self.settings.tenant_concurrency,
            webhook_hosts=self.settings.webhook_hosts if self.settings.webhook_secret else [],
            echo=bool(agent.hooks.at["on_event"]),
            end_hook_timeout=millis(self.settings.step_timeout_seconds) if agent.hooks.at["on_end"] else None,
            graph=outline(agent.graph),
            format=format_of(agent),
        )

    def _echo(self, committed: list[Echo]) -> None:
        for item in committed:
            for hook in self.agents[item.agent].hooks.at["on_event"] if item.agent in self.agents else ():
                try:
                    rows = [(item.cursor, item.values)]
                    hook(event_log.decode(self.keeper_store, item.run, item.space, rows)[0])
                except Exception:
                    log.exception("An on_event hook failed.")
