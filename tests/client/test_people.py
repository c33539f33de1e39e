from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from pydantic import BaseModel, field_validator

from agentq import Agent, Conflict, Context, InvalidInput, NotFound, RunCancelled, Status, tool
from agentq.testing import ScriptedModel, call
from tests.support.runs import has_results, last_results
from tests.support.waiting import PATIENCE, events_of, nodes_of, until


class Address(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def _is_served(cls, city):
        assert city != "Atlantis", "we do not ship there"
        return city


def refunding(local, *amounts, **options):
    paid = []

    @tool(**{"approval": True} | options)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    model = ScriptedModel([call(refund, amount=amount) for amount in amounts]).when(has_results, last_results)
    return local(Agent("clerk", tools=[refund], model=model)).submit("clerk", "Go."), paid


def test_each_call_is_approved_edited_or_denied_by_its_id_and_the_wait_holds_no_worker(local):
    run, paid = refunding(local, 1, 20, 30, 40, approval=lambda arguments: arguments["amount"] > 10)
    until(lambda: run.status() is Status.WAITING)
    approved, edited, denied = run.pending()
    assert [approved.id, edited.id, denied.id] == [item.id for item in run.history()[1].tool_calls[1:]]
    assert (approved.kind, approved.name, approved.arguments) == ("approval", "refund", {"amount": 20})
    assert (paid, run.info().running) == ([1], [])

    with pytest.raises(InvalidInput, match=r"arguments\.amount"):
        run.approve(edited.id, {"amount": "all"})
    with pytest.raises(Conflict, match="approve or deny it"):
        run.answer(edited.id, "yes")
    with pytest.raises(NotFound, match="never asked"):
        run.approve("other")
    run.deny(denied.id, "Too much.")
    run.approve(edited.id, {"amount": 3})
    run.approve(approved.id)

    assert run.result(PATIENCE) == "paid 1 | paid 20 | paid 3 | The call was not run: a person denied it. Too much."
    assert sorted(paid) == [1, 3, 20]


def test_an_answer_given_twice_counts_once_and_another_is_a_conflict(local):
    run, paid = refunding(local, 5)
    (item,) = until(run.pending)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run.approve, [item.id] * 8))
    run.result(PATIENCE)
    run.approve(item.id)

    with pytest.raises(Conflict, match="no longer pending"):
        run.deny(item.id)
    assert (paid, len(events_of(run, "answered"))) == ([5], 1)


def test_a_call_that_nobody_approves_in_time_is_not_run(local):
    run, paid = refunding(local, 5, approval_timeout=0.1)

    assert (run.result(PATIENCE), paid) == ("The call was not run: nobody approved it in time.", [])
    (answered,) = events_of(run, "answered")
    assert answered.timed_out
    with pytest.raises(Conflict, match="timed out"):
        run.approve(answered.id)


def test_a_question_takes_only_an_answer_of_its_type(local):
    def ship(ctx: Context, order: str) -> str:
        return ctx.ask("Where to?", answer=Address, timeout=3600).city

    run = local(Agent("ship", strategy=ship)).submit("ship", "x")
    (first,) = until(run.pending)
    assert (first.kind, first.name, first.schema["required"]) == ("question", "Where to?", ["city"])
    assert 3500 < (first.expires_at - run.info().created_at).total_seconds() < 3700

    with pytest.raises(InvalidInput, match=r"value\.city"):
        run.answer(first.id, {})
    run.answer(first.id, {"city": "Atlantis"})
    (second,) = until(run.pending)
    assert "we do not ship there" in second.arguments["refused"]
    run.answer(second.id, Address(city="Oslo"))

    assert run.result(PATIENCE) == "Oslo"


def test_a_question_that_times_out_raises_in_its_node(local):
    def ship(ctx: Context, order: str) -> str:
        with suppress(TimeoutError):
            return ctx.ask("Where to?", timeout=0.1)
        return "the usual place"

    assert local(Agent("ship", strategy=ship)).submit("ship", "x").result(PATIENCE) == "the usual place"


def test_an_interrupt_stops_a_run_before_or_after_a_node_until_it_is_resumed(local):
    model = ScriptedModel("Hello.")
    run = local(Agent("chat", model=model, interrupt_before=["ask"], interrupt_after=["ask"])).submit("chat", "Hi.")

    (before,) = until(run.pending)
    assert (before.kind, before.name, before.arguments, model.requests) == ("interrupt", "ask", {"when": "before"}, [])
    run.resume(before.id)
    (after,) = until(run.pending)
    run.resume(before.id)
    assert (run.pending(), after.arguments, nodes_of(run)) == ([after], {"when": "after"}, ["ask"])
    run.resume()

    assert run.result(PATIENCE) == "Hello."


def test_an_interrupt_that_times_out_cancels_the_run(local):
    agent = Agent("chat", model=ScriptedModel(), interrupt_before=["ask"], interrupt_timeout=0.1)

    with pytest.raises(RunCancelled, match="Nobody resumed it before 'ask'"):
        local(agent).submit("chat", "Hi.").result(PATIENCE)
