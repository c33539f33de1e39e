"""Finds the Message Batches that are due, and the account of each. A thread of every worker does so, in no slot."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from cachetools import LRUCache

from agentq.context.scope import Cursor, Scope
from agentq.core import secrets, tidying
from agentq.core.signals import Abandoned
from agentq.engine import contexts, unsealing
from agentq.engine.model_calls.batched_call import group_of
from agentq.engine.runtime import Runtime
from agentq.errors import Unavailable
from agentq.graph.blueprint import Blueprint
from agentq.llm import endpoints
from agentq.llm.model import Model
from agentq.llm.providers import Claude
from agentq.store import message_batches, runs, scripts, sealing
from agentq.store.records import millis
from agentq.store.schema import MessageBatch, field

log = logging.getLogger("agentq")

# An agent that makes no batched calls may still have some from before a deploy.
_IDLE_SECONDS = 30
_RUNS_ASKED = 5
_REMEMBERED_ACCOUNTS = 256


class Courier:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._looked_at = time.monotonic()
        self._had_work = False
        # A run's own key goes when the run ends, and its batch may then still have to be cancelled.
        self._accounts: LRUCache[str, Claude] = LRUCache(_REMEMBERED_ACCOUNTS)

    def serve_one(self) -> bool:
        """Gives whether there was one."""
        runtime, token = self._runtime, uuid.uuid4().hex
        is_expected = self._had_work or any(map(_may_batch, runtime.agents.values()))
        pause = min(runtime.settings.message_batch_seconds / 5, 1) if is_expected else _IDLE_SECONDS
        if time.monotonic() < self._looked_at + pause:
            return False
        lease = millis(runtime.settings.lease_seconds)
        taken = scripts.take_message_batch(runtime.store, agents=list(runtime.agents), token=token, lease=lease)
        if taken is None:
            self._looked_at = time.monotonic()
            return False
        from agentq.engine.model_calls.errand import Errand  # It loads the SDK.

        self._had_work = True
        batch = MessageBatch.model_validate_json(taken.record)
        was_keyless = batch.keyless
        with tidying.tidier.around():  # This calls model functions and `on_event` hooks.
            with self._renewing(taken, token):
                errand = Errand(runtime, taken, token, batch)
                delay = errand.run(self._account(taken, batch.group))
            errand.save(delay)
        if was_keyless and batch.keyless:  # It is due again at once, for a worker that has its key.
            self._looked_at = time.monotonic()
        return True

    @contextmanager
    def _renewing(self, taken: scripts.TakenBatch, token: str) -> Iterator[None]:
        """An upload or a download may take longer than a lease."""
        store, done = self._runtime.store, threading.Event()
        lease = store.settings.lease_seconds

        def renew() -> None:
            with suppress(Abandoned, Unavailable):
                while not done.wait(lease / 3):
                    scripts.keep_message_batch(store, agent=taken.agent, id=taken.id, token=token, delay=millis(lease))

        thread = threading.Thread(target=renew, name="agentq renews a message batch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _account(self, taken: scripts.TakenBatch, group: str) -> Claude | None:
        """The model that the calls were made with or, failing that, what has taken its place. No key is ever stored."""
        if group in self._accounts:
            return self._accounts[group]
        agent, successor = self._runtime.agents[taken.agent], None
        for model in self._models(agent, taken.id):
            if isinstance(model, Claude) and group_of(agent.name, model) == group:
                self._accounts[group] = model
                return model
            if isinstance(model, Claude) and not model._seller and (not successor or model.batch > successor.batch):
                successor = model
        return successor

    def _models(self, agent: Blueprint, batch: str) -> Iterator[Model]:
        if not isinstance(agent.model, endpoints.PerRun):
            yield from endpoints.known(agent.model)
            return
        listed = message_batches.calls(self._runtime.store, batch)
        for call in islice((call for call in listed if call.standing == "awaited"), _RUNS_ASKED):
            yield from self._chosen_by(agent, call.run, call.step)
        for call in islice(message_batches.calls(self._runtime.store, batch), 1):
            yield from self._chosen_by(agent, call.run, call.step)

    def _chosen_by(self, agent: Blueprint, run_id: str, step_id: str) -> list[Model]:
        """Asks the agent's model function again, as the run's node did."""
        store = self._runtime.store
        try:
            run = runs.load(store, run_id)
            sealed = store.command("HGET", store.key("run", runs.top(store, run).id), field("secrets"))
            opened = sealing.unseal(store.settings, sealed.decode()) if sealed else None
            stored = runs.document(store, run, field("step_input", step_id))
            path, scope = ((cursor := Cursor.model_validate(stored)).node, cursor.scope) if stored else ("", Scope())
            with unsealing.in_force(self._runtime, opened or secrets.NONE):
                ctx = contexts.read_only(agent, run, path, scope, store)
                return list(endpoints.known(endpoints.chosen(agent.model, ctx)))
        except Exception as error:  # Its text could hold a secret, and nothing masks it here.
            log.info("The model function of %r raised %s for the run %s.", agent.name, type(error).__name__, run_id)
            return []


def _may_batch(agent: Blueprint) -> bool:
    is_batched = (isinstance(model, Claude) and model.batch for model in endpoints.known(agent.model))
    return isinstance(agent.model, endpoints.PerRun) or any(is_batched)
