"""Agents that start other work from inside a step."""

from agentq import Agent, App, Context, Graph, tool
from agentq.testing import ScriptedModel, call

inner = Agent("inner", model=ScriptedModel(default="inner done"))


@tool
def delegate() -> str:
    return inner.invoke("go", timeout=20)


model = ScriptedModel(default=lambda request: request.messages[-1].tool_results[0].text).on("go", call(delegate))

count = Graph("count", input=set[str], output=int)
count.start.transform(len).to(count.finish)
tags = Graph("tags", input=str, output=int)


@tags.node(branches=[count])
def fan(ctx: Context, text: str) -> int:
    (branch,) = ctx.branch([(count, set(text.split()))])
    ctx.ask("Go on?")
    return branch.output


tags.start.to(fan).to(tags.finish)
app = App(Agent("outer", tools=[delegate], model=model), Agent("tags", strategy=tags, model=ScriptedModel()))
