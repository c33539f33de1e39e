"""An agent whose first model is a `Claude`, and whose second is a `ChatModel`. Both servers are the test's."""

import os

from agentq import Agent, App, ChatModel, Claude, Fallback

second = ChatModel("openai-chat:second", base_url=os.environ["TEST_SECOND_URL"], api_key="stand-in-key")


def look() -> str:
    return "Seen."


app = App(Agent("a", model=Fallback(Claude("first"), second, cooldown=3600), tools=[look]))
