"""Read by mypy in test_typing.py, and never run. A line with an `error:` comment must give that error code."""

from typing import assert_type

from pydantic import BaseModel

from agentq import Agent, Context, Graph, Node, Reply, StorageKey, nodes, tool


class Ticket(BaseModel):
    text: str


class Urgent(Ticket):
    minutes: int


graph = Graph("support", input=Ticket, output=str)
COUNT = StorageKey("count", int)


async def fetch() -> Ticket:
    return Ticket(text="")


@graph.node
def triage(ctx: Context, ticket: Ticket) -> Urgent | str:
    assert_type(ctx.llm.call(ticket.text), Reply)
    assert_type(ctx.storage.get(COUNT), int | None)
    assert_type(ctx.ask("Who?", answer=Ticket), Ticket)
    assert_type(ctx.once("count", lambda: 1), int)
    assert_type(ctx.once("fetch", fetch), Ticket)
    assert_type(ctx.once("fetch", lambda: {"text": ""}, output=Ticket), Ticket)
    assert_type(ctx.once("fetch", list, output=list[Ticket] | None), list[Ticket] | None)
    assert_type(ctx.memory.get("count", int), int | None)
    ctx.storage.set(COUNT, "many")  # error: misc
    return ctx.llm.call(ticket.text, output=Urgent)


@graph.node(retries=2)
async def answer(ticket: Ticket) -> str:
    return ticket.text


def measure(ctx: Context, text: str) -> int:
    return len(text)


@tool
def stock(sku: str) -> int:
    return 7


ask, execute, size = graph.add(nodes.llm_request()), graph.add(nodes.execute_tools()), graph.add(measure)
assert_type(answer, Node[Ticket, str])
assert_type(size, Node[str, int])

graph.start.to(triage).on(Urgent).to(answer, when=lambda case: case.minutes < 5).to(graph.finish)
graph.start.when(lambda ctx, ticket: ctx.tenant == ticket.text).transform(lambda ticket: ticket.text).to(ask)
triage.on(str).to(size).transform(str).to(graph.finish)
ask.on_tool_calls().to(execute)
ask.on_text().to(graph.finish)
assert_type(Agent("support", strategy=graph).invoke(Ticket(text="Hi.")), str)

graph.start.to(graph.finish)  # error: arg-type
triage.to(answer)  # error: arg-type
size.to(graph.finish)  # error: arg-type
ask.on_text().to(execute)  # error: arg-type
graph.start.transform(lambda ticket: len(ticket.text)).to(graph.finish)  # error: arg-type
answer.on_text()  # error: misc
graph.start.to(answer, when=lambda ticket: ticket.txet == "")  # error: attr-defined
graph.start.transform(lambda ticket: ticket.txet)  # error: attr-defined
stock(7)  # error: arg-type
