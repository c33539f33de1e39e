"""Passes an input through an agent's validators and `before_run` hooks, where no run of that agent begins with it.

That is so for a steer, and for a turn that goes straight to the agent which its thread was handed to.
"""

from contextlib import suppress

from agentq.context.scope import Scope
from agentq.core import masking, payloads, secrets
from agentq.core.codec import Json, Stored
from agentq.core.signals import Misfit
from agentq.engine import contexts, fitting, unsealing
from agentq.engine.runtime import Runtime
from agentq.errors import InvalidInput
from agentq.llm.openings import opening_message
from agentq.store import sealing
from agentq.store.catalogue import Listing
from agentq.store.schema import RunRecord
from agentq.store.steers import Steer


def fits(listing: Listing, input: Stored) -> bool:
    try:
        payloads.checked(input["json"], listing.input_schema, "input")
    except InvalidInput:
        return False
    return True


def screened(runtime: Runtime, run: RunRecord, input: Stored, head: str | None) -> Stored:
    """The input as the run's agent would begin with it. Raises whatever refuses it."""
    agent = runtime.agent(run.agent)
    kind, value = agent.graph.start.input, fitting.run_input(agent, input)
    changed = agent.hooks.apply(
        "before_run", contexts.read_only(agent, run, "", Scope(head=head), runtime.store), value
    )
    stored = kind.keep(value) if changed is value else kind.store(changed)
    return input if stored["json"] == input["json"] else stored


def message_of(runtime: Runtime, steer: Steer, run: RunRecord) -> Json:
    """What the steer adds to the run's history. None if it is refused: its own turn then meets the same error."""
    opened = sealing.unseal(runtime.settings, steer.secrets) if steer.secrets else secrets.NONE
    if opened is None:
        return None
    with unsealing.in_force(runtime, opened), suppress(Exception, SystemExit, Misfit):
        input = screened(runtime, steer.run, steer.input, run.head)
        if run.agent != steer.run.agent and fits(runtime.listing(run.agent), input):
            input = screened(runtime, steer.run.model_copy(update={"agent": run.agent}), input, run.head)
        message = opening_message(input["json"], runtime.listing(steer.run.agent).input_schema, steer.run.id, True)
        return message and masking.value(message.model_dump(mode="json", exclude_none=True))
    return None
