"""Agents with large values, which both version 0.1 and this one can run."""

from agentq import Agent, App, Context, Graph, StorageKey
from agentq.strategies import parallel_map
from agentq.testing import ScriptedModel

ROWS = StorageKey("rows", list[str])


def rows(count):
    return [f"row {number} of é\t語 " * 5 for number in range(count)]


def look_up(ctx: Context, number: int) -> str:
    return ctx.storage.get_value(ROWS)[number]


graph = Graph("bulky", input=list[str], output=list[str])


@graph.node
def keep(ctx: Context, given: list[str]) -> list[str]:
    ctx.storage.set(ROWS, given)
    ctx.llm.call("".join(given))
    return given


@graph.node
def consult(ctx: Context, given: list[str]) -> list[int]:
    noted = [ctx.once(f"note {number}", lambda number=number: number) for number in range(150)]
    ctx.ask("Go on?")
    return [noted[-1], len(given) - 1]


@graph.node
def gather(ctx: Context, found: list[str]) -> list[str]:
    return [*found, *ctx.storage.get_value(ROWS), str(len(ctx.history[0].text))]


graph.start.to(keep).to(consult).to(graph.add(parallel_map("each", look_up))).to(gather).to(graph.finish)
app = App(Agent("bulky", strategy=graph, model=ScriptedModel(default="Yes.")))
