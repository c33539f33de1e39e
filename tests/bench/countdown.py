"""An agent that takes as many steps as its input says. Each sleeps for 100 ms."""

import time

from agentq import Agent, App, Graph
from agentq.testing import ScriptedModel

countdown = Graph("countdown", input=int, output=int)


@countdown.node
def step(left: int) -> int:
    time.sleep(0.1)
    return left - 1


countdown.start.to(step)
step.to(step, when=lambda left: left > 0)
step.to(countdown.finish)
app = App(Agent("countdown", strategy=countdown, model=ScriptedModel()))
