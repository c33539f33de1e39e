"""Agents that between them can be in every state, and the calls that the tests make most."""

from pydantic import BaseModel

from agentq import Agent, Context, Graph, RunFailed, tool
from agentq.testing import ScriptedModel, call
from tests.support.waiting import until


class Order(BaseModel):
    sku: str
    count: int


@tool(approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


def _refund_and_report(request):
    results = request.messages[-1].tool_results
    return results[0].text if results else call(refund, amount=5)


def _count(ctx: Context, order: Order) -> Order:
    return Order(sku=order.sku, count=order.count + 1)


def _survey(ctx: Context, question: str) -> int:
    return ctx.ask(question, answer=int)


def _mirror(ctx: Context, value: dict) -> dict:
    return value


def _flaky(ctx: Context, text: str) -> str:
    if text.startswith("bad") and ctx.attempt == 1:
        raise RunFailed(f"It refused {text}.", "refused")
    return text


def _shout():
    graph = Graph("shout", input=str, output=str)

    @graph.node
    def upper(text: str) -> str:
        return text.upper()

    @graph.node
    def exclaim(text: str) -> str:
        return f"{text}!"

    graph.start.to(upper).to(exclaim).to(graph.finish)
    return graph


def agents():
    return [
        Agent("echo", model=ScriptedModel(default=lambda request: request.messages[-1].text)),
        Agent("clerk", tools=[refund], model=ScriptedModel(default=_refund_and_report)),
        Agent("count", strategy=_count),
        Agent("survey", strategy=_survey),
        Agent("mirror", strategy=_mirror),
        Agent("flaky", strategy=_flaky),
        Agent("shout", strategy=_shout()),
        Agent("careful", strategy=_shout(), interrupt_before=["exclaim"]),
    ]


def submit(http, agent, input="Go.", **options):
    """Gives the run's address."""
    response = http.post("/v1/runs", json={"agent": agent, "input": input, **options})
    assert response.status_code == 201, response.text
    return response.headers["Location"]


def ended(http, run):
    return http.get(run, params={"wait": 60}).json()


def pending(http, run):
    return until(lambda: http.get(f"{run}/pending").json(), "something being pending")[0]


def problem(response, status):
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json")
    document = response.json()
    assert document["status"] == status and document["title"] and document["type"]
    return document
