"""`ctx.run` and `ctx.map`. Each child run is a `run` step, with a slot in the journal. A run is a map of one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import BaseModel

from agentq.context.scope import load
from agentq.core import limits, masking, payloads, telemetry
from agentq.core.codec import Json, Stored, ValueType, with_notes
from agentq.engine import children
from agentq.engine.journal import Journal, unordered
from agentq.errors import ConfigError, InvalidInput, NotFound, RunCancelled, RunFailed, describe, encodable
from agentq.graph.blueprint import Blueprint
from agentq.store import catalogue
from agentq.store.catalogue import Listing
from agentq.store.outcomes import BatchResult, RunError
from agentq.store.records import Child
from agentq.store.schema import Status
from agentq.tools.child_runs import Inputs


@dataclass(frozen=True)
class _Callee:
    listing: Listing
    output: ValueType[Any] | None
    """None for an agent of another app that is known only by its name."""


class ChildRuns:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._runtime = journal.attempt.runtime

    def run(self, agent: object, input: Any) -> Any:
        callee = self._callee(agent)
        sent = payloads.sent(input, callee.listing.input_schema, "input")
        while True:
            (item,) = self._wait_for(callee, {"": sent}, 1).values()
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
        valid: dict[str, Stored] = {}
        items: dict[str, BatchResult[Any]] = {}
        for key, input in keyed.items():
            try:
                valid[key] = payloads.sent(input, callee.listing.input_schema, "input")
            except InvalidInput as refusal:
                error = RunError(code="invalid_input", message=describe(refusal))
                items[key] = BatchResult(key, "", Status.FAILED, None, error)
        items |= self._wait_for(callee, valid, concurrency)
        return [items[key] for key in keyed]

    def _wait_for(self, callee: _Callee, inputs: Mapping[str, Stored], concurrency: int) -> dict[str, BatchResult[Any]]:
        listing, claim = callee.listing, self._journal.attempt.claim

        def start() -> list[Child]:
            parent = claim.run
            run = listing.new_run(
                tenant=parent.tenant, metadata=parent.metadata, parent=parent, trace=telemetry.carrier()
            )
            return [
                children.run(claim.step.node, input=input, run=run, budget=listing.budget, key=masking.text(key))
                for key, input in inputs.items()
            ]

        requests = [[listing.name, unordered(input["json"])] for input in inputs.values()]
        endings = self._journal.wait_for("run", requests, start, concurrency=concurrency)
        return {key: _item(callee, key, ending) for key, ending in zip(inputs, endings, strict=True)}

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
