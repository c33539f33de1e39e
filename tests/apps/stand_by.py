"""An agent with two models, whose servers are the test's. The second is a `ChatModel` if it is given an address."""

import os

from agentq import Agent, App, ChatModel, Claude, Fallback

url = os.environ.get("TEST_SECOND_URL")
second = ChatModel("openai-chat:second", base_url=url, api_key="stand-in-key") if url else Claude("second")


def look() -> str:
    return "Seen."


app = App(Agent("a", model=Fallback(Claude("first"), second, cooldown=3600), tools=[look]))
