import queue

from agentq import Agent, ToolContext, tool
from agentq.testing import ScriptedModel, call
from tests.support.runs import has_results, last_results
from tests.support.waiting import PATIENCE


class Farm:
    """A service that takes a token, and an agent that repeats what its tool calls gave."""

    def __init__(self, local):
        self.local, self.tokens, self.bodies = local, queue.Queue(), 0

    def accept(self, ctx):
        self.bodies += 1
        self.tokens.put(ctx.callback_token)

    def token(self):
        return self.tokens.get(timeout=PATIENCE)

    def tool(self, timeout=None, **options):
        def render(ctx: ToolContext, scene: str = "intro") -> str:
            self.accept(ctx)
            ctx.defer(timeout=timeout)

        return tool(render, **options)

    def agent(self, render, calls=1, **options):
        model = ScriptedModel([call("render") for _ in range(calls)]).when(has_results, last_results)
        return Agent("studio", tools=[render], model=model, **options)

    def start(self, render=None, calls=1, **options):
        self.client = self.local(self.agent(render or self.tool(), calls, **options))
        return self.client.submit("studio", "go")
