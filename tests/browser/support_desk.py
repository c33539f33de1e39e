"""A support agent with a subgraph, a fan-out, a retry and an approval. Its model is scripted."""

import time

from agentq import Agent, App, Context, Graph, tool
from agentq.strategies import ToolCalls, single_run
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger

HOSTILE = '<script>document.title = "owned"</script><img src=x onerror="document.title = \'owned\'">'


@tool
def order(number: int) -> dict:
    """An order's state."""
    ledger.wait_at("look-ups")
    time.sleep(0.3)
    return {"number": number, "item": "kettle", "paid": 49.0}


@tool(retries=2)
def carrier(number: int) -> str:
    """Where its parcel is."""
    ledger.wait_at("look-ups")
    time.sleep(0.2)
    if ledger.note(f"carrier {number}") == 1:
        raise ConnectionError("the carrier timed out")
    return "Lost in transit on 12 March."


@tool
def notes(customer: str) -> str:
    """What the customer wrote in their profile."""
    ledger.wait_at("look-ups")
    time.sleep(0.4)
    return HOSTILE if customer == "hostile" else "Customer since 2021. No earlier refunds."


@tool(approval=True)
def refund(number: int, amount: float) -> str:
    """Pays an order back."""
    ledger.note("refund", amount=amount)
    return f"Refunded {amount:.2f}."


def answer(request):
    time.sleep(0.25)
    results = request.messages[-1].tool_results
    if not results:
        customer = "hostile" if "hostile" in request.messages[-1].text else "c-204"
        look_ups = [call(order, number=1017), call(carrier, number=1017), call(notes, customer=customer)]
        return ["I'll check the order, the parcel and the account.", *look_ups]
    if len(results) > 1:
        return ["The parcel is lost, so a full refund is due.", call(refund, number=1017, amount=49.0)]
    return f"Your parcel was lost on its way. {results[0].text}"


graph = Graph("support", input=str, output=str)


@graph.node
def triage(ctx: Context, ticket: str) -> str:
    return ticket


@graph.node
def faq(ticket: str) -> str:
    return "See our help pages."


def about_order(ticket):
    return "order" in ticket


graph.start.to(triage)
triage.to(graph.add(single_run(ToolCalls.PARALLEL, name="resolve")), when=about_order).to(graph.finish)
triage.to(faq).to(graph.finish)

support = Agent("support", strategy=graph, tools=[order, carrier, notes, refund], model=ScriptedModel(default=answer))
app = App(support, prices={"scripted": {"input": 3, "output": 15}})
