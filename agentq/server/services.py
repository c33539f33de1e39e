"""What the routes are given."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Depends, Request

from agentq.client.callers import Caller
from agentq.client.client import AsyncClient
from agentq.client.run import AsyncRun
from agentq.server.credentials import Lock
from agentq.server.memory import Memory
from agentq.settings import Settings
from agentq.store.listener import Listener
from agentq.store.store import Store


@dataclass(frozen=True)
class Services:
    settings: Settings
    client: AsyncClient
    store: Store
    """For reading only, on connections of its own, so that a busy API does not hold up a probe."""
    listener: Listener
    memory: Memory
    lock: Lock
    caller: Caller
    """The client and the store see only this caller's tenant."""

    def acting_for(self, caller: Caller) -> "Services":
        client = self.client._acting_for(caller)
        return replace(self, caller=caller, client=client, store=self.store.of_tenant(caller.tenant))


def services_of(request: Request) -> Services:
    services: Services = request.scope["services"]
    return services


async def _services(request: Request) -> Services:
    """FastAPI would call a plain function on a thread."""
    return services_of(request)


Given = Annotated[Services, Depends(_services)]


async def _run(given: Given, run_id: str) -> AsyncRun[Any]:
    return await given.client.get(run_id)


NamedRun = Annotated[AsyncRun[Any], Depends(_run)]
