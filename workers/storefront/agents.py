"""The entry point for the agent's workers: `celery -A workers.storefront.agents worker`."""

import django

django.setup()  # Models can be imported only after this.

from agentq import Agent, App, ToolContext  # noqa: E402
from workers.storefront.models import Order  # noqa: E402
from workers.storefront.tasks import send_invoice  # noqa: E402


def my_orders(ctx: ToolContext) -> list[dict[str, str]]:
    """Lists the customer's orders, each with its number and status."""
    return list(Order.objects.filter(customer=ctx.tenant).values("number", "status"))


orders = Agent(
    "orders",
    description="Answers a customer's question about their orders.",
    system="You work in a shop's support team. Look the customer's orders up before you answer, and be brief.",
    tools=[my_orders, send_invoice],
)
app = App(orders)
