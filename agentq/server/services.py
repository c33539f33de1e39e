"""What the routes are given."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from fastapi import Depends, Request

from agentq.client.async_client import AsyncClient
from agentq.client.callers import Caller
from agentq.client.run import AsyncRun
from agentq.server.credentials import Lock
from agentq.server.memory import Memory
from agentq.server.problems import Problem
from agentq.settings import Settings
from agentq.store.listener import Listener
from agentq.store.store import Store


@dataclass
class IfRevoked:
    """How one request's stream says why it ends, should its key be revoked. Each protocol has its own way."""

    last_message: Callable[[Problem], bytes] | None = None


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
    if_revoked: IfRevoked = field(default_factory=IfRevoked)

    def acting_for(self, caller: Caller) -> "Services":
        client, store = self.client._acting_for(caller), self.store.of_tenant(caller.tenant)
        return replace(self, caller=caller, client=client, store=store, if_revoked=IfRevoked())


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
