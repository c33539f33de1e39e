"""What the trial's workers run."""

import os

from pydantic import BaseModel

from agentq import Agent, App, Claude, tool
from tests.support.ledger import ledger

model = Claude("smollm2", base_url=os.environ["LOCAL_MODEL_URL"], api_key="unused")


@tool
def count_stock(sku: str) -> str:
    """Counts the units of a product."""
    ledger.note("count_stock", sku=sku)
    ledger.wait_at("counted")
    return f"{os.environ['LOCAL_MODEL_UNITS']} units"


class Place(BaseModel):
    city: str
    country: str


# llama.cpp does not pass an output schema on, and this model learns a format only from an example.
EXAMPLE = 'Answer with JSON alone, as in {"city": "Rome", "country": "Italy"}.'

app = App(
    Agent("shop", model=model, tools=[count_stock], max_tokens=200, max_steps=10),
    Agent("chat", model=model, max_tokens=200),
    Agent("geographer", model=model, output=Place, system=EXAMPLE, max_tokens=200),
)
