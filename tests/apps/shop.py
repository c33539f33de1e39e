"""One agent with a quick tool and a tool that waits for the test."""

from agentq import Agent, App, tool
from tests.support.ledger import ledger


@tool
def stock(sku: str) -> int:
    """Units on hand."""
    ledger.note(f"stock {sku}")
    return len(sku)


@tool
def held(gate: str) -> str:
    """Returns when the test opens the gate."""
    ledger.note(f"held {gate}")
    ledger.wait_at(gate)
    return f"passed {gate}"


shop = Agent("shop", system="You run a shop.", tools=[stock, held])
app = App(shop)
