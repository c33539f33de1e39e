"""The agents whose runs the dumps hold. Add to them, but change nothing that a dump has met."""

from agentq import Agent, App, Context, Graph, Hooks, StorageKey, tool
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger

LONG = "A text that is long enough to be stored once, under its digest. " * 10
SIDE = StorageKey("side", str)


@tool
def quick(name: str) -> str:
    ledger.note(f"quick {name}")
    return f"{name} done"


@tool
def slow(name: str) -> str:
    """Does not return while the dump is being made."""
    ledger.note(f"slow {name}")
    ledger.wait_at("restored")
    return f"{name} done"


@tool(approval=True)
def guarded(name: str) -> str:
    ledger.note(f"guarded {name}")
    return f"{name} done"


def reply(request):
    """The prompt `quick:a slow:b` makes those two calls, and the answer is their results."""
    last = request.messages[-1]
    ledger.note("model")
    if last.tool_results:
        return ", ".join(result.text for result in last.tool_results)
    if last.text == "count":
        return f"{len(request.messages)} messages"
    calls = (item.split(":", 1) for item in last.text.split())
    return [call(name, **{"input" if name == "helper" else "name": text}) for name, text in calls]


def interview(ctx: Context, unused: str) -> str:
    first = ctx.llm.call("count").text
    ctx.once("effect", lambda: ledger.note("effect"))
    return f"{first}, {ctx.ask('Who?')}, {ctx.llm.call('count').text}"


def nap(ctx: Context, text: str) -> str:
    ctx.sleep(3)
    return text


side = Graph("side", input=str, output=str)


@side.node
def take(ctx: Context, name: str) -> str:
    ctx.storage.set(SIDE, name)
    return slow(name) if name == "right" else quick(name)


side.start.to(take).to(side.finish)
both = Graph("both", input=str, output=str)


@both.node(branches=[side])
def spread(ctx: Context, unused: str) -> str:
    left, right = ctx.branch([(side, "left"), (side, "right")])
    ctx.adopt(left)
    return f"{left.output}, {right.output}, {ctx.storage.get_value(SIDE)}"


both.start.to(spread).to(both.finish)


def each(ctx: Context, count: int) -> list[int]:
    return [item.output for item in ctx.map("item", range(count), concurrency=1)]


def item(ctx: Context, number: int) -> int:
    if number == 1:
        ctx.ask("Go on?")
    return number


class Tidy(Hooks):
    def on_end(self, ctx, status):
        ledger.open(f"{ctx.run_id} {status}")


model = ScriptedModel(default=reply)
helper = Agent("helper", tools=[quick, slow], model=model)
app = App(
    Agent("main", tools=[quick, slow, guarded, helper.as_tool()], model=model),
    Agent("interview", strategy=interview, model=model),
    Agent("each", strategy=each, model=model, hooks=Tidy()),
    Agent("item", strategy=item, model=model),
    Agent("nap", strategy=nap, model=model),
    Agent("both", strategy=both, model=model),
)
