"""Runs agents on the process's private Redis and embedded worker, each set of them in a namespace of its own."""

import atexit
import itertools
import os
import secrets
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from agentq.celery.embedded import EmbeddedHost, refuse_inside_a_task
from agentq.celery.patches import project
from agentq.client.client import Client
from agentq.client.core import Core
from agentq.core.processes import starts
from agentq.engine.runtime import Runtime
from agentq.errors import ConfigError
from agentq.files import blobs
from agentq.graph.blueprint import Blueprint
from agentq.local.redis_server import RedisServer
from agentq.settings import Settings
from agentq.store import catalogue, end_hooks, indexes, runs
from agentq.store.sweeps import Sweeper

_hosts: dict[int, EmbeddedHost] = {}
_starting = threading.Lock()
_numbers = itertools.count(1)
_own_files: set[str] = set()


class Session:
    def __init__(self, agents: Iterable[Blueprint], settings: Settings) -> None:
        project.adopt()
        self._host = host = _embedded_host(settings)
        settings = _made_private(settings, host.settings.redis_url, f"local-{next(_numbers)}")
        # Nothing will lead to these files once the private Redis is gone, so they are kept apart, and go with it.
        self._files_url = f"{settings.files_url or host.settings.files_url}/local-{secrets.token_hex(8)}"
        settings = settings.model_copy(update={"files_url": self._files_url})
        _own_files.add(self._files_url)
        self.runtime = Runtime(settings, agents, host.outbound, only_queue=host.settings.namespace)
        self.runtime.worker = "local"
        self.runtime.end_hook_retries = 2  # A script waits for them.
        catalogue.publish(self.runtime.keeper_store, self.runtime.listings.values())
        # Until the worker's own next sweep, a run would say that no worker takes its queue.
        self.runtime.sweeper = Sweeper(self.runtime.keeper_store)
        self.runtime.sweeper.sweep(self.runtime.presence([host.settings.namespace], host.settings.concurrency))
        host.runtimes[settings.namespace] = self.runtime
        self.client = Client.__new__(Client)  # Its constructor would read the settings again.
        self.client._core = Core(settings, self._new_run_id)
        # `invoke` never closes its session, which lasts while the agent or one of its runs is held.
        weakref.finalize(self.client._core, host.runtimes.pop, settings.namespace, None).atexit = False

    def host_children(self, blueprints_of: Callable[[Any], Iterable[Blueprint]]) -> None:
        """From now on, an agent that is started as a child run is hosted too."""
        self.runtime.blueprints_of = blueprints_of

    def close(self) -> None:
        """Whatever has not ended is left where it is, and never runs again. `on_end` hooks finish first."""
        if any(listing.end_hook_timeout for listing in self.runtime.listings.values()):
            store = self.runtime.keeper_store
            end_hooks.wait(store, runs.live_ids(store, [indexes.ALL]))
        self._host.runtimes.pop(self.runtime.settings.namespace, None)
        self.runtime.revoke_all()
        self.client.close()
        self.runtime.close()
        blobs.remove_everything(self._files_url)
        _own_files.discard(self._files_url)

    def _new_run_id(self, agent: str) -> str | None:
        known = self.runtime.agents.get(agent) if isinstance(agent, str) else None
        return known.id_generator() if known and known.id_generator else None


def _made_private(settings: Settings, redis_url: str, namespace: str) -> Settings:
    key = settings.secrets_key or SecretStr(secrets.token_urlsafe(32))
    own = {"redis_url": redis_url, "redis_replicas": 0, "namespace": namespace, "secrets_key": key}
    # Local runs stay out of the fleet's archive. They use only one that their caller names.
    is_fleets = settings.archive_url is not None and settings.archive_url == Settings().archive_url
    return settings.model_copy(update=own | ({"archive_url": None} if is_fleets else {}))


def _embedded_host(settings: Settings) -> EmbeddedHost:
    with _starting:
        if _hosts and os.getpid() not in _hosts:
            raise ConfigError("A forked process cannot use its parent's embedded worker. Submit runs with a Client.")
        if not _hosts:
            refuse_inside_a_task()
            server = RedisServer(Path(tempfile.mkdtemp(prefix="agentq-")))
            atexit.register(_shut_down, server, os.getpid())
            server.start()
            settings = settings.model_copy(update={"files_url": str(server.folder / "files")})
            _hosts[os.getpid()] = EmbeddedHost(_made_private(settings, server.url, "local"))
        return _hosts[os.getpid()]


def _shut_down(server: RedisServer, owner: int) -> None:
    if owner != os.getpid():
        return
    if host := _hosts.get(owner):
        for runtime in list(host.runtimes.values()):
            runtime.giving_up.set()
            runtime.revoke_all()
        host.runtimes.clear()
        with suppress(KeyboardInterrupt):  # A second Ctrl-C skips the wait, but not the clean-up.
            host.stop()
            starts.end_all_due()
    server.kill()
    for url in _own_files:
        blobs.remove_everything(url)
    shutil.rmtree(server.folder, ignore_errors=True)
