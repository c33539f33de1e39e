"""What guards a run's input also guards a steer, and a turn that goes to the agent which its thread was handed to."""

import logging
from typing import Annotated

import pytest
from cryptography.fernet import Fernet
from pydantic import AfterValidator, BaseModel

from agentq import Agent, Context, Hooks, RunFailed
from agentq.testing import ScriptedModel, call
from tests.client.test_steering import book, go_on, said, steer, waiting
from tests.support.runs import failure_of, release
from tests.support.waiting import PATIENCE, events_of, until


class Guard(Hooks):
    def __init__(self, word="password"):
        self.word = word

    async def before_run(self, ctx, input):
        if self.word in input and ctx.metadata.get("role") != "admin":
            raise RunFailed("Not allowed.", "refused")
        return input.replace("4111", "CARD") if isinstance(input, str) else None


def heard(model):
    return [message.text for message in model.requests[-1].messages if message.role == "user"]


def test_before_run_refuses_or_changes_a_steer_by_the_steers_own_metadata(local):
    model = ScriptedModel(call(book), "Done.")
    client = local(Agent("chat", tools=[book], hooks=Guard(), model=model))
    run = waiting(client)
    refused, changed = steer(client, "The password?"), steer(client, "Pay with 4111.")
    allowed = steer(client, "A new password.", metadata={"role": "admin"})
    go_on(run)

    assert (changed.result(PATIENCE), allowed.result(PATIENCE), failure_of(refused).code) == (
        "Done.",
        "Done.",
        "refused",
    )
    assert heard(model) == ["Book it.", "Pay with CARD.", "A new password."]
    assert said(client.thread("t").history()) == [*heard(model), "Done."]
    assert said(events_of(run, "steered")[0].messages) == ["Pay with CARD."]


def polite(text: str) -> str:
    if "fool" in text:
        raise ValueError("Be polite.")
    return text.upper()


class Said(BaseModel):
    text: Annotated[str, AfterValidator(polite)]


def test_the_inputs_validators_refuse_or_change_a_steer(local):
    def strategy(ctx: Context, given: Said) -> str:
        ctx.ask("Go on?")
        return ctx.llm.call(given.text).text

    model = ScriptedModel("Done.")
    client = local(Agent("chat", strategy=strategy, model=model))
    run = client.submit("chat", {"text": "hi"}, thread="t")
    until(run.pending)
    refused, changed = steer(client, {"text": "you fool"}), steer(client, {"text": "please"})
    release(run)

    assert (changed.result(PATIENCE), failure_of(refused).code) == ("Done.", "invalid_input")
    assert heard(model) == ["HI", '{"text":"PLEASE"}']


def test_the_hook_has_the_steers_own_secrets_and_they_stay_out_of_its_message_and_the_log(local, caplog):
    class Signs(Hooks):
        def before_run(self, ctx, input):
            logging.getLogger(__name__).warning("Signs as %s.", ctx.secrets.get("login"))
            return f"{input} {ctx.secrets['login']}" if ctx.secrets else None

    model = ScriptedModel(call(book), "Done.")
    client = local(Agent("chat", tools=[book], hooks=Signs(), model=model), secrets_key=Fernet.generate_key().decode())
    run = waiting(client)
    signed = steer(client, "From", secrets={"login": "a-long-login-token"})
    go_on(run)

    assert (signed.result(PATIENCE), heard(model)) == ("Done.", ["Book it.", "From ***"])
    assert "Signs as ***." in caplog.messages and "a-long-login-token" not in caplog.text


@pytest.mark.parametrize("if_busy", ["queue", "steer"])
def test_after_a_handoff_a_message_passes_the_guards_of_both_agents(local, if_busy):
    model = ScriptedModel(call(book), default="Paid.")
    billing = Agent("billing", tools=[book], hooks=Guard("free"), model=model)
    client = local(Agent("chat", handoffs=[billing], hooks=Guard(), model=ScriptedModel(call("transfer_to_billing"))))
    run = waiting(client)
    first, second, changed = (
        client.submit("chat", text, thread="t", if_busy=if_busy) for text in ("The password?", "For free.", "Use 4111.")
    )
    go_on(run)

    assert (failure_of(first).code, failure_of(second).code, changed.result(PATIENCE)) == (
        "refused",
        "refused",
        "Paid.",
    )
    assert heard(model) == ["Book it.", "Use CARD."]
