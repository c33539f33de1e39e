"""Builds the contexts that users' code is given."""

from functools import partial

from agentq.context.base import ReadContext
from agentq.context.llm import next_request
from agentq.context.scope import Scope
from agentq.core import secrets
from agentq.core.run_context import RunFacts
from agentq.files.handles import ReadFiles
from agentq.files.view import View
from agentq.graph.blueprint import Blueprint
from agentq.store import histories, runs, shelf
from agentq.store.schema import RunRecord
from agentq.store.store import Store


def facts(agent: Blueprint, run: RunRecord) -> RunFacts:
    return RunFacts(run.id, run.agent, run.tenant, run.thread, run.metadata, agent.dependencies, secrets.of_step.get())


def read_only(agent: Blueprint, run: RunRecord, path: str, scope: Scope, store: Store) -> ReadContext:
    load_history, fetch = partial(histories.cached_view, store, run.space), partial(shelf.take, store, run.space)
    files = partial(ReadFiles, View(store, partial(runs.load, store, run.id)))
    return ReadContext(facts(agent, run), path, scope, load_history, fetch, partial(next_request, agent), files)
