"""What the trial's workers run."""

import os

from pydantic import BaseModel

from agentq import Agent, App, ChatModel, Claude, Fallback, tool
from tests.support.ledger import ledger

URL = os.environ["LOCAL_MODEL_URL"]
MODELS = {
    "Claude": Claude("smollm2", base_url=URL, api_key="unused"),
    "ChatModel": ChatModel("openai-chat:smollm2", base_url=f"{URL}/v1", api_key="unused"),
}
model = MODELS[os.environ["LOCAL_MODEL_ADAPTER"]]
# Nothing listens on this port.
absent = ChatModel("openai-chat:absent", base_url="http://127.0.0.1:1/v1", api_key="unused")


@tool
def count_stock(sku: str) -> str:
    """Counts the units of a product."""
    ledger.note("count_stock", sku=sku)
    ledger.wait_at("counted")
    return f"{os.environ['LOCAL_MODEL_UNITS']} units"


class Place(BaseModel):
    city: str
    country: str


# llama.cpp's Messages API does not pass an output schema on, and this model learns a format only from an example.
EXAMPLE = 'Answer with JSON alone, as in {"city": "Rome", "country": "Italy"}.'

app = App(
    Agent("shop", model=model, tools=[count_stock], max_tokens=200, max_steps=10),
    Agent("chat", model=model, max_tokens=200),
    Agent(
        "geographer", model=model, output=Place, system=EXAMPLE if isinstance(model, Claude) else None, max_tokens=200
    ),
    Agent("stand-by", model=Fallback(absent, model), max_tokens=200),
)
