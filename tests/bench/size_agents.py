"""The agents of `sizes`. Most take their size as their input, and the model is scripted."""

from collections import deque
from pathlib import Path

from agentq import Agent, App, Context, Graph, Message, StorageKey, ToolCall, ToolContext, tool
from agentq.strategies import parallel_map, single_run
from agentq.testing import ScriptedModel, call

ROWS = StorageKey("rows", list[str])


@tool
def double(number: int) -> int:
    """Doubles a number."""
    return 2 * number


@tool
def defer(ctx: ToolContext, path: str) -> str:
    """Leaves its token in a file, and waits for a callback."""
    Path(path).write_text(ctx.callback_token)
    ctx.defer(timeout=3600)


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
    ctx.llm.append(str(count))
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


def runs_in_turn(ctx: Context, count: int) -> int:
    return sum(ctx.run("halve", number) for number in range(count))


def nap(ctx: Context, number: int) -> int:
    ctx.sleep(0)
    return number


def once(ctx: Context, count: int) -> int:
    return sum(ctx.once("number", lambda: 1) for _ in range(count))


def deferring(ctx: Context, paths: list[str]) -> int:
    return len(ctx.environment.execute_tools([ToolCall(name="defer", arguments={"path": path}) for path in paths]))


def changing(ctx: Context, count: int) -> int:
    """Its second entry wants another type, as after a deploy, and so is held."""
    once(ctx, count)
    ctx.once("shape", lambda: 1, output=list[int] if ctx.run_id in entered else int)
    entered.add(ctx.run_id)
    return nap(ctx, count)


def listening(ctx: Context, _: str) -> str:
    return ctx.llm.call(ctx.ask("Are all steers in?")).text


def write(ctx: Context, count: int) -> int:
    for number, row in enumerate(rows(count)):
        ctx.files.write(f"{number}.txt", row)
    return sum(len(ctx.files.read(name)) for name in ctx.files.list())


def remembering(ctx: Context, count: int) -> int:
    for number, row in enumerate(rows(count)):
        ctx.memory.set(str(number), row)
    return sum(len(ctx.memory.get(key)) for key in ctx.memory.keys())  # noqa: SIM118


def storing(ctx: Context, count: int) -> int:
    keys = [StorageKey(f"row-{number}", str) for number in range(count)]
    for key, row in zip(keys, rows(count), strict=True):
        ctx.storage.set(key, row)
    return sum(len(ctx.storage.get_value(key)) for key in keys)


def questions(ctx: Context, count: int) -> int:
    return sum(len(ctx.ask(row)) for row in rows(count))


def reviews(ctx: Context, count: int) -> int:
    return sum(ctx.review("row", row).approved for row in rows(count))


def reading(ctx: Context, _: int) -> int:
    return len(ctx.history)


def greet(ctx: Context, number: int) -> int:
    return len(ctx.llm.call("Hello.").text)


def numbers(count: int) -> list[int]:
    return list(range(count))


def in_line(name, *nodes, output=int):
    graph = Graph(name, input=int, output=output)
    last = graph.start
    for node in nodes:
        last = last.to(graph.node(node) if callable(node) else graph.add(node))
    last.to(graph.finish)
    return graph


def load(ctx: Context, count: int) -> list[int]:
    ctx.storage.set(ROWS, rows(5 * count))
    return numbers(count)


half = in_line("half", halve)
branching = Graph("branching", input=int, output=int)


@branching.node(branches=[half])
def branch_out(ctx: Context, count: int) -> int:
    branches = ctx.branch([(half, number) for number in range(count)])
    for branch in branches:
        ctx.adopt(branch)
    return len(branches)


branching.start.to(branch_out).to(branching.finish)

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


def rounds(request):
    """As many as the first message says."""
    is_done = len(request.messages) > 2 * int(request.messages[0].text)
    return "Done." if is_done else ROUND


ROUND = ["I will double it. " * 20, call(double, number=2)]
FUNCTIONS = (
    *(output, fan_out, replay, tool_loop, halve, child_runs, runs_in_turn),
    *(once, deferring, changing, listening, remembering, storing, questions, reviews, reading),
)
STRATEGIES = {function.__name__: function for function in FUNCTIONS} | {
    "mapping": in_line("mapping", load, parallel_map("each", halve), output=list[int]),
    "asking": in_line("asking", numbers, parallel_map("each", greet), output=list[int]),
    "sleeping": in_line("sleeping", numbers, parallel_map("each", nap), output=list[int]),
    "talking": in_line("talking", talk, halve),
    "writing": in_line("writing", write, halve),
    "growing": growing,
    "branching": branching,
    "graph_loop": single_run(),
}
entered = set()
model = ScriptedModel(default="Yes.").when(lambda last: last.tool_results or last.text.isdigit(), rounds)
model.requests = deque(maxlen=1)  # Keeping them all would be a cost of the script, and not of agentq.
billing = Agent("billing", description="Takes over.", model=ScriptedModel(default="Billing here."))
agents = [
    Agent(name, strategy=how, tools=[double, defer], model=model, max_steps=5000) for name, how in STRATEGIES.items()
]
app = App(*agents, Agent("triage", model=ScriptedModel(default=call("transfer_to_billing")), handoffs=[billing]))
