"""The agents of `sizes`. Each takes its size as its input, and the model is scripted."""

from collections import deque

from agentq import Agent, App, Context, Graph, Message, StorageKey, ToolCall, tool
from agentq.strategies import parallel_map
from agentq.testing import ScriptedModel, call

ROWS = StorageKey("rows", list[str])


@tool
def double(number: int) -> int:
    """Doubles a number."""
    return 2 * number


def rows(count):
    return [f"Row {number} is like the others, but for its number. " * 4 for number in range(count)]


def output(count: int) -> list[str]:
    return rows(count)


def fan_out(ctx: Context, count: int) -> int:
    return len(ctx.environment.execute_tools([ToolCall(name="double", arguments={"number": n}) for n in range(count)]))


def replay(ctx: Context, count: int) -> int:
    for number in range(count):
        ctx.environment.execute_tool(ToolCall(name="double", arguments={"number": number}))
    return count


def tool_loop(ctx: Context, count: int) -> int:
    ctx.llm.append("Keep doubling.")
    for _ in range(count):
        calls = ctx.llm.call().tool_calls
        ctx.llm.append(Message.tool(ctx.environment.execute_tools(calls)))
    return count


def halve(number: int) -> int:
    return number // 2


def talk(ctx: Context, count: int) -> int:
    for row in rows(count):
        ctx.llm.call(row * 3)
    return count


def child_runs(ctx: Context, count: int) -> int:
    return sum(item.output for item in ctx.map("halve", range(count)))


mapping = Graph("mapping", input=int, output=list[int])


@mapping.node
def load(ctx: Context, count: int) -> list[int]:
    ctx.storage.set(ROWS, rows(5 * count))
    return list(range(count))


mapping.start.to(load).to(mapping.add(parallel_map("each", halve))).to(mapping.finish)
growing = Graph("growing", input=int, output=list[str])


@growing.node
def begin(count: int) -> list[str]:
    return [str(count)]


@growing.node
def add(items: list[str]) -> list[str]:
    return [*items, f"Item {len(items)} is like the others, but for its number. " * 10]


growing.start.to(begin).to(add)
add.to(add, when=lambda items: len(items) < int(items[0]))
add.to(growing.finish)
talking = Graph("talking", input=int, output=int)
talking.start.to(talking.node(talk)).to(talking.node(halve)).to(talking.finish)

STRATEGIES = {
    "output": output,
    "fan_out": fan_out,
    "replay": replay,
    "child_runs": child_runs,
    "halve": halve,
    "tool_loop": tool_loop,
    "mapping": mapping,
    "growing": growing,
    "talking": talking,
}
model = ScriptedModel(default="Yes.").when(
    lambda last: last.tool_results or last.text == "Keep doubling.", ["I will double it. " * 20, call(double, number=2)]
)
model.requests = deque(maxlen=1)  # Keeping them all would be a cost of the script, and not of agentq.
app = App(*(Agent(name, strategy=how, tools=[double], model=model, max_steps=5000) for name, how in STRATEGIES.items()))
