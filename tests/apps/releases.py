"""One app in three releases: 1, a 2 that breaks the waiting runs of 1, and a 3 that names its node's former name."""

import os

from pydantic import BaseModel

from agentq import Agent, App, Context, Graph, StorageKey, tool
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger


class Order(BaseModel):
    sku: str


class CountedOrder(Order):
    count: int


def chain(*functions, **options):
    graph = Graph("chain", input=str, output=str)
    node = graph.start
    for function in functions:
        node = node.to(graph.node(function, **options))
    node.to(graph.finish)
    return graph


def build(release, **settings):
    kind = Order if release == 1 else CountedOrder

    def review(ctx: Context, text: str) -> str:
        return f"{ctx.ask('Fine?')} in {release}"

    def parse(text: str) -> kind:
        return kind(sku=text, count=1)

    def ship(order: kind) -> str:
        return f"{order.sku} in {release}"

    def keep(ctx: Context, text: str) -> str:
        ctx.storage.set(StorageKey("order", kind), parse(text))
        return text

    def fetch(ctx: Context, text: str) -> str:
        ctx.ask("Fine?")
        return ship(ctx.storage.get_value(StorageKey("order", kind)))

    def journaled(ctx: Context, text: str) -> str:
        ctx.once("reserve" if release == 1 else "charge", lambda: ledger.note("once"))
        return review(ctx, text)

    def last(text: str) -> str:
        return text

    # An agent's version is a digest of its source files and its nodes' names, and these releases share a file.
    last.__name__ = f"last{release}"

    @tool(approval=True, name="refund" if release == 1 else "pay_back")
    def refund() -> str:
        return f"refunded in {release}"

    names = [{"name": "review"}, {"name": "audit"}, {"name": "audit", "formerly": ["review"]}][release - 1]
    model = ScriptedModel(default=lambda request: request.messages[-1].tool_results[0].text).on("x", call(refund))
    agents = [
        Agent("renamed", strategy=chain(review, **names)),
        Agent("typed", strategy=chain(parse, ship), interrupt_before=["ship"]),
        Agent("input", strategy=ship),
        Agent("stored", strategy=chain(keep, fetch)),
        Agent("journaled", strategy=chain(journaled, last)),
        Agent("tooled", tools=[refund], model=model),
        Agent("unchanged", strategy=chain(review)),
    ]
    return App(*agents, **settings)


if "TEST_RELEASE" in os.environ:
    app = build(int(os.environ["TEST_RELEASE"]))
