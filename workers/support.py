"""Support triage: classify a ticket, then answer it, refund it or hand it to a person."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from agentq import Agent, Context, Graph, StorageKey, ToolCall, ToolContext, ToolError, tool


class Ticket(BaseModel):
    customer: str
    text: str


class Refund(BaseModel):
    kind: Literal["refund"]
    order: str
    cents: int = Field(gt=0)


class Question(BaseModel):
    kind: Literal["question"]


class Escalation(BaseModel):
    kind: Literal["escalation"]
    summary: str


class Triage(BaseModel):
    case: Refund | Question | Escalation


class Orders:
    """Sample data in place of your order system."""

    paid = {("c-1", "A-1001"): 4900, ("c-2", "A-1002"): 12500}

    def refund(self, customer: str, order: str, cents: int, idempotency_key: str) -> str:
        if cents > self.paid.get((customer, order), 0):
            raise ToolError(f"This customer has not paid {cents} cents for the order {order}.")
        return f"sample-{idempotency_key[:8]}"


@tool(approval=True)
def refund(ctx: ToolContext, customer: str, order: str, cents: Annotated[int, Field(gt=0)]) -> str:
    """Pays money back to a customer."""
    # A tool can run again after a crash. The key lets the payment provider drop the repeat.
    reference = ctx.dependency(Orders).refund(customer, order, cents, ctx.idempotency_key)
    return f"Refunded {cents} cents for the order {order}. Reference: {reference}."


CUSTOMER = StorageKey("customer", str)
graph = Graph("support", input=Ticket, output=str)


@graph.node
def triage(ctx: Context, ticket: Ticket) -> Refund | Question | Escalation:
    ctx.storage.set(CUSTOMER, ticket.customer)
    return ctx.llm.call(["Classify this ticket. Escalate what you cannot settle.", ticket.text], output=Triage).case


@graph.node(tools=[refund])
def pay_back(ctx: Context, case: Refund) -> str:
    # The customer comes from the ticket, so that no text in it can steer the money to someone else's order.
    arguments = {"customer": ctx.storage.get_value(CUSTOMER), "order": case.order, "cents": case.cents}
    return ctx.environment.execute_tool(ToolCall(name=refund.name, arguments=arguments)).text


@graph.node
def escalate(ctx: Context, case: Escalation) -> str:
    return ctx.ask(f"What should we tell this customer? {case.summary}")


@graph.node
def reply(ctx: Context, facts: str) -> str:
    return ctx.llm.call(f"Write the reply to the customer. {facts}").text


graph.start.to(triage)
triage.on(Refund).to(pay_back).to(reply)
triage.on(Escalation).to(escalate).to(reply)
triage.on(Question).transform(lambda case: "Answer their question.").to(reply)
reply.to(graph.finish)

support = Agent(
    "support",
    description="Triages a support ticket and writes the reply.",
    system="You work in a shop's support team. Be brief, and promise nothing that has not been done.",
    strategy=graph,
    dependencies={Orders: Orders()},
)
