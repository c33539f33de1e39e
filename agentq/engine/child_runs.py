"""`ctx.run` and `ctx.map`. Each child run is a `run` step, with a slot in the journal. A run is a map of one."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from pydantic import BaseModel

from agentq.context.scope import load
from agentq.core import limits, masking, payloads, telemetry
from agentq.core.codec import Json, Stored, ValueType, digest, with_notes
from agentq.engine import children
from agentq.engine.journal import Journal, unordered
from agentq.engine.phrases import Phrases
from agentq.errors import ConfigError, InvalidInput, NotFound, RunCancelled, RunFailed, describe, encodable
from agentq.graph.blueprint import Blueprint
from agentq.store import catalogue, runs
from agentq.store.catalogue import Listing
from agentq.store.outcomes import BatchResult, RunError
from agentq.store.records import Child
from agentq.store.schema import BUDGET_MEASURES, FAILS_WHEN_SPENT, Status, field
from agentq.tools.child_runs import Inputs


@dataclass(frozen=True)
class _Callee:
    listing: Listing
    output: ValueType[Any] | None
    """None for an agent of another app that is known only by its name."""


@dataclass(frozen=True)
class _Input:
    sent: Stored
    compared: Json
    """What must be the same when the step is entered again."""

    @classmethod
    def of(cls, input: Any, callee: _Callee) -> "_Input":
        sent = payloads.sent(input, callee.listing.input_schema, "input")
        return cls(sent, unordered(sent["json"]) if _has_set(input) else _by_name(sent["json"]))


class ChildRuns:
    def __init__(self, journal: Journal, function: Callable[..., object] | None) -> None:
        self._journal = journal
        self._function = function
        self._runtime = journal.attempt.runtime

    def run(self, agent: object, input: Any) -> Any:
        callee = self._callee(agent)
        given = _Input.of(input, callee)
        while True:
            (item,) = self._wait_for(callee, {"": given}, 1, is_keyed=True).values()
            if not (error := item.error):
                return item.output
            child = f"The child run {item.run_id} of the agent {callee.listing.name!r}"
            if item.status is Status.CANCELLED:
                self._journal.raise_unless_retried(RunCancelled(f"{child} was cancelled: {error.message}"))
            else:
                self._journal.raise_unless_retried(RunFailed(f"{child} failed: {error.message}", error.code))

    def map(self, agent: object, inputs: Inputs, concurrency: int) -> list[BatchResult[Any]]:
        if type(concurrency) is not int or not 1 <= concurrency <= limits.FAN_OUT:
            raise ConfigError(f"ctx.map has concurrency={concurrency!r}. Use a number from 1 to {limits.FAN_OUT:,}.")
        callee, keyed = self._callee(agent), _keyed(inputs)
        valid: dict[str, _Input] = {}
        items: dict[str, BatchResult[Any]] = {}
        for key, input in keyed.items():
            try:
                valid[key] = _Input.of(input, callee)
            except InvalidInput as refusal:
                error = RunError(code="invalid_input", message=describe(refusal))
                items[key] = BatchResult(key, "", Status.FAILED, None, error)
        while True:
            items |= self._wait_for(callee, valid, concurrency, is_keyed=isinstance(inputs, Mapping))
            valid = {key: valid[key] for key in valid if (failed := items[key].error) and failed.code == "budget_spent"}
            # A budget that they all share is no fault of an item's. A retry starts those that it stopped anew.
            if not valid or not self._journal.remember("budget", None, self._look_at_budgets)["spent"]:
                return [items[key] for key in keyed]
            problem = f"Its budget was spent with {len(valid):,} of a map's items left. To go on, top it up and retry."
            self._journal.raise_unless_retried(RunFailed(problem, "budget_spent"))

    def _look_at_budgets(self) -> Json:
        attempt = self._journal.attempt
        return {"spent": any(_fails_runs(runs.budget_figures(attempt.store, id)) for id in attempt.claim.run.budgets)}

    def _wait_for(
        self, callee: _Callee, inputs: Mapping[str, _Input], concurrency: int, is_keyed: bool
    ) -> dict[str, BatchResult[Any]]:
        listing, claim = callee.listing, self._journal.attempt.claim

        def start() -> list[Child]:
            parent = claim.run
            run = listing.new_run(
                tenant=parent.tenant, metadata=parent.metadata, parent=parent, trace=telemetry.carrier()
            )
            return [
                children.run(claim.step.node, input=input.sent, run=run, budget=listing.budget, key=masking.text(key))
                for key, input in inputs.items()
            ]

        requests = [[listing.name, input.compared] for input in inputs.values()]
        subjects = self._subjects(listing.name, inputs, is_keyed)
        # Whether an output is of the type that is now wanted shows when it is loaded.
        endings = self._journal.wait_for(
            "run", requests, start, concurrency=concurrency, fits=lambda ending: True, subjects=subjects
        )
        return {key: _item(callee, key, ending) for key, ending in zip(inputs, endings, strict=True)}

    def _subjects(self, agent: str, inputs: Mapping[str, _Input], is_keyed: bool) -> list[str]:
        """Which item each is: its key, and the values that the code has put among its own words."""
        whole = [masking.value(input.compared) for input in inputs.values()]
        values = [self._phrases.taken_from(input) for input in whole]
        if not is_keyed:  # Where the values do not tell a list's items apart, the words do.
            counts = Counter(digest(value) for value in values)
            values = [
                value if value and counts[digest(value)] == 1 else input
                for value, input in zip(values, whole, strict=True)
            ]
        return [digest(agent, key, value, size=6) for key, value in zip(inputs, values, strict=True)]

    @cached_property
    def _phrases(self) -> Phrases:
        return Phrases(self._function)

    def _callee(self, agent: object) -> _Callee:
        if self._journal.only_once:
            raise ConfigError(
                "A tool that runs at most once cannot start a child run, since it is entered again when the child "
                "has ended. Drop at_most_once, or start the run in another tool."
            )
        runtime, given = self._runtime, getattr(agent, "_blueprint", None)
        if isinstance(given, Blueprint):
            name = given.name
            runtime.host_on_demand(name, agent)
        elif isinstance(agent, str):
            name = agent
        else:
            raise ConfigError(f"A child run needs an Agent or the name of one, and {agent!r:.100} is neither.")
        if hosted := runtime.agents.get(name):
            return _Callee(runtime.listings[name], hosted.graph.finish.output)
        try:
            listing = catalogue.read(runtime.store, name)
        except NotFound as unknown:
            raise ConfigError(f"{unknown} To run it as a child, add it to App(...).") from None
        return _Callee(listing, given.graph.finish.output if given else None)


def _fails_runs(budget: Mapping[str, int]) -> bool:
    caps = {measure: budget.get(field("cap", measure), math.inf) for measure in BUDGET_MEASURES}
    is_spent = any(budget.get(field("spent", measure), 0) >= cap for measure, cap in caps.items())
    return is_spent and field("cap", FAILS_WHEN_SPENT) in budget


def _has_set(value: object) -> bool:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = [getattr(value, each.name) for each in fields(value)]
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_has_set, value)) if isinstance(value, list | tuple) else isinstance(value, Set)


def _by_name(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _by_name(value[name]) for name in sorted(value)}
    return [_by_name(part) for part in value] if isinstance(value, list) else value


def _keyed(inputs: Inputs) -> dict[str, Any]:
    if isinstance(inputs, set | frozenset):
        raise ConfigError("ctx.map cannot take a set, whose order differs from worker to worker. Pass sorted(...).")
    if isinstance(inputs, str | bytes | BaseModel) or not isinstance(inputs, Iterable):
        raise ConfigError(f"ctx.map takes a list or a dict, and got a {type(inputs).__name__}. For one, use ctx.run.")
    pairs = list(islice(inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs), limits.MAP_ITEMS + 1))
    if len(pairs) > limits.MAP_ITEMS:
        problem = f"ctx.map has more than the limit of {limits.MAP_ITEMS:,} inputs. Submit a batch, or map in parts."
        raise RunFailed(problem, "fan_out_too_large")
    keyed = {encodable(str(key)): input for key, input in pairs}
    if len(keyed) < len(pairs) or not all(0 < len(key) <= limits.KEY_LENGTH for key in keyed):
        raise ConfigError(f"The keys of ctx.map must differ as text, and have 1 to {limits.KEY_LENGTH} characters.")
    return keyed


def _item(callee: _Callee, key: str, ending: Json) -> BatchResult[Any]:
    if "error" in ending:
        return BatchResult(key, ending["run"], Status(ending["status"]), None, RunError(**ending["error"]))
    output = ending["output"]
    if callee.output:
        stored = with_notes(output, ending.get("notes"))
        output = load(callee.output, stored, f"the output of the agent {callee.listing.name!r}")
    return BatchResult(key, ending["run"], Status.SUCCEEDED, output, None)
