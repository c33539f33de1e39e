"""An agent whose run goes round until it is cancelled if its input is "for ever", and otherwise ends at once."""

from agentq import Agent, App, Graph
from agentq.testing import ScriptedModel


def same(text: str) -> str:
    return text


circle = Graph("circle", input=str, output=str)
turn = circle.node(same)
circle.start.to(turn)
turn.to(turn, when=lambda text: text == "for ever")
turn.to(circle.finish)

app = App(Agent("circle", strategy=circle, model=ScriptedModel(), max_steps=10**6))
