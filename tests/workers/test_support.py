import pytest

from agentq.testing import Probe, ScriptedModel, next_pending
from workers.support import Escalation, Question, Refund, Ticket, Triage, support


@pytest.fixture
def submit(agentq_client):
    """Submits a ticket that the scripted model classifies as `case`. Its reply repeats the facts that it is given."""

    def submit(case):
        model = ScriptedModel(Triage(case=case), lambda request: request.messages[-1].text)
        client = agentq_client(support, model=model, enter_twice=True)
        return client.submit("support", Ticket(customer="c-1", text="About my order."))

    return submit


def test_a_refund_is_paid_once_a_person_approves(submit):
    run = submit(Refund(kind="refund", order="A-1001", cents=4900))
    request = next_pending(run)
    assert (request.name, request.arguments) == ("refund", {"customer": "c-1", "order": "A-1001", "cents": 4900})

    run.approve(request.id)

    assert "Refunded 4900 cents" in run.result(60)


def test_a_denied_refund_is_not_paid(submit):
    run = submit(Refund(kind="refund", order="A-1001", cents=4900))

    run.deny(next_pending(run).id, "Past the return window.")

    assert "was not run: a person denied it. Past the return window." in run.result(60)


def test_another_customers_order_is_not_refunded_even_if_approved(submit):
    run = submit(Refund(kind="refund", order="A-1002", cents=100))

    run.approve(next_pending(run).id)

    assert "has not paid" in run.result(60)


def test_an_escalation_is_answered_with_what_a_person_says(submit):
    run = submit(Escalation(kind="escalation", summary="The parcel was empty."))

    run.answer(next_pending(run).id, "We will send another.")

    assert "We will send another." in run.result(60)


def test_a_question_goes_straight_to_the_reply():
    Probe(support).node("triage").assert_routes(Question(kind="question"), to="reply")


def test_a_refund_of_nothing_goes_back_for_repair():
    repaired = Refund(kind="refund", order="A-1001", cents=100)
    model = ScriptedModel({"case": dict(repaired) | {"cents": 0}}, Triage(case=repaired))

    Probe(support, model=model).node("triage").assert_gives(Ticket(customer="c-1", text="Refund me."), repaired)
