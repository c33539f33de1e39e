import pytest
from pydantic import BaseModel

from agentq import Agent, App, ConfigError, Context, Hooks, ModelError, StorageKey, ToolCall, ToolError, tool
from agentq.testing import ScriptedModel, call
from tests.support.runs import failure_of, last_results
from tests.support.waiting import PATIENCE, events_of, until

TO_BILLING, TO_TRIAGE = call("transfer_to_billing"), call("transfer_to_triage")


class Refund(BaseModel):
    cents: int


@tool(approval=True)
def refund() -> str:
    return "refunded"


def scripted(name, *answers, default=None, **options):
    return Agent(name, model=ScriptedModel(*answers, default=default), **options)


def said(messages):
    return [message.text for message in messages if message.text]


def test_the_run_goes_on_as_the_other_agent_with_the_whole_conversation(local, api):
    first, second = ScriptedModel(["One moment.", TO_BILLING]), ScriptedModel("Refunded.")
    billing = Agent("billing", description="Refunds.", system="You refund.", model=api(second).claude())
    client = local(Agent("triage", system="You sort.", handoffs=[billing], model=api(first).claude()))

    run = client.submit("triage", "I want a refund.")

    assert (run.result(PATIENCE), list(run.text())[-1]) == ("Refunded.", "One moment.\n\nRefunded.")
    (offered,), (request,) = first.requests[0].tools, second.requests
    assert (offered.name, "Refunds." in offered.description) == ("transfer_to_billing", True)
    assert (request.system, said(request.messages)) == ("You refund.", ["I want a refund.", "One moment."])
    assert [message.role for message in run.history()] == ["user", "assistant", "tool", "assistant"]
    assert (run.info().agent, run.info().handed_by, run.info().model_calls) == ("billing", ["triage"], 2)
    assert [(event.agent, event.to) for event in events_of(run, "handed_off")] == [("triage", "billing")]
    assert [len(client.runs(agent=name).runs) for name in ("triage", "billing")] == [1, 1]


def test_the_thread_stays_with_the_agent_until_that_hands_it_back(local):
    billing = scripted("billing", "Paid.", "Still billing.", TO_TRIAGE, handoffs=["triage"])
    triage = scripted("triage", TO_BILLING, "Triage again.", "Still triage.", "Elsewhere.", handoffs=[billing])
    client = local(triage, scripted("titler", "A title."))

    def turn(agent="triage", thread="t"):
        return client.submit(agent, "Hi.", thread=thread).result(PATIENCE)

    assert [turn(), turn("titler"), turn()] == ["Paid.", "A title.", "Still billing."]
    assert client.threads().threads[0].agent == "billing"
    assert [turn(), turn(), turn(thread="other")] == ["Triage again.", "Still triage.", "Elsewhere."]


def test_a_steer_sent_to_the_first_agent_joins_the_second_and_a_failure_is_retried_there(local):
    model = ScriptedModel(call(refund), ModelError("No."), lambda request: request.messages[-1].text)
    client = local(scripted("triage", TO_BILLING, handoffs=[Agent("billing", tools=[refund], model=model)]))
    run = client.submit("triage", "Refund.", thread="t")
    (asked,) = until(run.pending)
    steer = client.submit("triage", "To my card.", thread="t", if_busy="steer")
    run.approve(asked.id)
    failure_of(run)

    run.retry()

    assert run.result(PATIENCE) == steer.result(PATIENCE) == "To my card."


def test_agents_that_hand_a_run_to_and_fro_fail_it_at_the_limit(local):
    billing = scripted("billing", default=TO_TRIAGE, handoffs=["triage"])
    run = local(scripted("triage", default=TO_BILLING, handoffs=[billing])).submit("triage", "Hi.")

    failure = failure_of(run)

    assert (failure.code, "triage, billing, triage" in str(failure)) == ("too_many_handoffs", True)
    assert len(events_of(run, "handed_off")) == 10


def test_a_replys_other_calls_run_and_only_its_first_handoff_counts(local):
    def look_up() -> str:
        return "found"

    billing, sales = scripted("billing", last_results), scripted("sales")
    calls = [TO_BILLING, call("transfer_to_sales"), call("look_up")]

    _, overruled, found = scripted("triage", calls, tools=[look_up], handoffs=[billing, sales]).invoke("Hi.").split("|")

    assert ("went to the agent billing instead" in overruled, found) == (True, " found")


def test_an_agent_with_typed_input_and_output_gets_the_models_input_and_gives_its_own_type():
    def pay(ctx: Context, asked: Refund) -> Refund:
        return Refund(cents=asked.cents * 2)

    wrong, right = (call("transfer_to_billing", input={"cents": cents}) for cents in ("many", 21))
    triage = scripted("triage", wrong, right, "Triage.", handoffs=[Agent("billing", strategy=pay)])

    assert triage.invoke("Refund.", thread="t") == Refund(cents=42)
    assert triage.invoke("Text that billing cannot take.", thread="t") == "Triage."


def test_a_node_that_runs_the_tool_itself_ends_there_and_each_agents_on_end_is_called(local):
    key, ended = StorageKey("customer", str), []

    class Tidy(Hooks):
        def on_end(self, ctx, status):
            ended.append((ctx.agent, ctx.storage.get(key)))

    def route(ctx: Context, text: str) -> str:
        ctx.storage.set(key, "Ann")
        ctx.llm.append(text)
        ctx.environment.execute_tools([ToolCall(name="transfer_to_billing")])
        return "Not reached."

    client = local(Agent("triage", strategy=route, hooks=Tidy(), handoffs=[scripted("billing", "Paid.", hooks=Tidy())]))

    assert client.submit("triage", "Refund.").result(PATIENCE) == "Paid."
    until(lambda: ended == [("triage", "Ann"), ("billing", "Ann")])


def test_a_hook_can_refuse_a_handoff():
    class Closed(Hooks):
        def before_tool(self, ctx, call):
            raise ToolError("Billing is closed.")

    triage = scripted("triage", TO_BILLING, last_results, hooks=Closed(), handoffs=[scripted("billing")])

    assert triage.invoke("Refund.") == "Billing is closed."


@pytest.mark.parametrize("point", ["before_tool", "before_node"])
def test_a_hook_that_changes_a_handoffs_input_is_told_so_and_the_models_input_is_not_passed_on(local, point):
    paid = []

    def pay(ctx: Context, asked: Refund) -> str:
        paid.append(asked)
        return "Paid."

    def capped(ctx, value):
        if isinstance(value, list):
            return [capped(ctx, item) or item for item in value]
        return value.model_copy(update={"arguments": {"input": {"cents": 5}}}) if isinstance(value, ToolCall) else None

    hooks = Hooks()
    setattr(hooks, point, capped)
    transfer = call("transfer_to_billing", input={"cents": 900})
    triage = scripted("triage", transfer, last_results, hooks=hooks, handoffs=[Agent("billing", strategy=pay)])
    run = local(triage).submit("triage", "Refund.")

    told = run.result(PATIENCE) if point == "before_tool" else failure_of(run).message
    assert "before_run" in told and paid == []


def test_a_fork_begins_as_the_agent_that_had_the_run_at_that_step(local):
    billing = scripted("billing", "Paid.", "Paid again.")
    run = local(scripted("triage", TO_BILLING, "Kept.", handoffs=[billing])).submit("triage", "Refund.")
    run.result(PATIENCE)
    first, *_, last = events_of(run, "node_started")

    assert [run.fork(event.step).result(PATIENCE) for event in (first, last)] == ["Kept.", "Paid again."]


@pytest.mark.parametrize(
    ("handoffs", "problem"),
    [("billing", "Give a list"), (["triage"], "other agents"), (["a", "a"], "listed once"), (["biling"], "not hosted")],
)
def test_handoffs_that_cannot_work_are_refused(handoffs, problem):
    with pytest.raises(ConfigError, match=problem):
        App(scripted("triage", handoffs=handoffs), scripted("billing"))
