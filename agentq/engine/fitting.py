"""Whether this code can take up a line of control that other code left. Each function raises `Misfit` if not."""

from typing import Any

from agentq.context.scope import Cursor, Outcome, load
from agentq.core import payloads
from agentq.core.codec import Stored
from agentq.core.signals import Misfit
from agentq.errors import InvalidInput, RunFailed, describe
from agentq.graph.blueprint import Blueprint
from agentq.graph.kinds import ExecuteNode, FunctionNode


def position(agent: Blueprint, cursor: Cursor) -> tuple[str, Any]:
    """The cursor's path in this code, and its value. A running node's input is its own step's to load."""
    path = agent.current_path(cursor.node)
    if cursor.phase == "start":
        if not path:
            return path, run_input(agent, cursor.value)
        if path not in agent.graphs:
            raise Misfit(f"{path!r} is no longer a graph.")
        return path, load(agent.graphs[path].start.input, cursor.value, f"the input of {path!r}")
    if not isinstance(node := agent.nodes.get(path), FunctionNode | ExecuteNode):
        raise Misfit(f"{path!r} is no longer a node that does work.")
    if cursor.phase == "before":
        return path, load(node.input, cursor.value, f"the input of {path!r}")
    if cursor.phase == "after":
        return path, load(node.output, cursor.value, f"the output of {path!r}")
    return path, None


def output(agent: Blueprint, path: str, outcome: Outcome) -> tuple[str, Any]:
    """What the node at `path` ended with, and whose output that is: its own, or that of a subgraph around it."""
    owner = agent.current_path(outcome.leaves) if outcome.leaves else path
    return owner, load(agent.nodes[owner].output, outcome.value, f"the output of {owner!r}")


def run_input(agent: Blueprint, input: Stored) -> Any:
    """Raises `RunFailed` if one of its type's validators refuses it."""
    kind = agent.graph.start.input
    try:
        return kind.load(input)
    except (Exception, SystemExit) as error:
        # The input fitted the schema when it was submitted. If it still does, one of the type's validators refused it.
        try:
            payloads.checked(input["json"], kind.schema(), "input")
        except InvalidInput:
            raise Misfit(f"the run's input is no longer a valid {kind.name}: {describe(error)}") from None
        raise RunFailed(f"The input is not a valid {kind.name}: {describe(error)}", "invalid_input") from None
