"""Agents for a chat page. The model is scripted by the last message, and can be held half-way through a reply."""

from agentq import Agent, App, Context, Graph, ModelError, RunFailed, ToolError, tool
from agentq.testing import ScriptedModel, call
from tests.support.ledger import ledger


@tool
def stock(item: str) -> dict:
    if item == "unknown":
        raise ToolError("No such item.")
    return {"item": item, "left": 2}


@tool(approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@tool(approval=True)
def render() -> str:
    ledger.wait_at("render")
    return "rendered"


CALLS = {
    "stock": ["Let me look.", call(stock, item="pen"), call(stock, item="unknown")],
    "refund": ["I will ask.", call(refund, amount=5)],
    "two refunds": [call(refund, amount=1), call(refund, amount=2)],
    "render": [call(render), call(refund, amount=2)],
    "delegate": [call("clerk", input="refund")],
    "transfer": [call("transfer_to_billing")],
}


class Speaker:
    """For `slow NAME` it stops half-way until the gate NAME opens. For `flaky NAME` it also fails there, once."""

    name = "scripted"

    def complete(self, request, stream):
        last = request.messages[-1]
        command, _, gate = last.text.partition(" ")
        if last.tool_results:
            answer = " and ".join(result.text for result in last.tool_results)
        elif command in ("slow", "flaky"):
            number = ledger.note(gate)
            stream.reasoning(f"Thought {number}.")
            stream.text(f"{gate} {number} ")
            ledger.wait_at(gate)
            if command == "flaky" and number == 1:
                raise ModelError("Overloaded.", transient=True, retry_after=0)
            stream.text("is whole.")
            return _reply(f"{gate} {number} is whole.", request, Silence())
        else:
            said = [message for message in request.messages if message.role == "user"]
            answer = CALLS.get(last.text) or "Heard " + ", ".join(
                getattr(part, "text", part.type) for message in said for part in message.parts
            )
        return _reply(answer, request, stream)


class Silence:
    def text(self, delta):
        pass


def _reply(answer, request, stream):
    return ScriptedModel(answer).complete(request, stream)


def survey(ctx: Context, text: str) -> dict:
    return {"age": ctx.ask("How old?", answer=int), "name": ctx.ask("Your name?")}


def brittle(ctx: Context, text: str) -> str:
    reply = ctx.llm.call(text)
    if ledger.note("brittle") == 1:
        raise RunFailed("The shop is shut.", "shut")
    ledger.wait_at("mended")
    return reply.text


def twice(ctx: Context, text: str) -> str:
    ctx.llm.call(text)
    return ctx.llm.call("Well?").text


def review(ctx: Context, text: str) -> str:
    return str(ctx.review("plan", {"steps": 3}).value)


def _asking(prompt):
    graph = Graph(prompt.split()[1], input=str, output=str)

    @graph.node
    def speak(ctx: Context, text: str) -> str:
        return ctx.llm.call(prompt).text

    graph.start.to(speak)
    speak.to(graph.finish)
    return graph


def _side_by_side():
    graph, branches = Graph("both", input=str, output=str), [_asking("slow steady"), _asking("flaky shaky")]

    @graph.node(branches=branches)
    def both(ctx: Context, text: str) -> str:
        return ctx.branch([(branch, text) for branch in branches])[0].output

    graph.start.to(both)
    both.to(graph.finish)
    return graph


clerk = Agent("clerk", model=Speaker(), tools=[refund])
billing = Agent("billing", model=ScriptedModel(default="Billing here."))
AGENTS = [
    Agent("shop", model=Speaker(), tools=[stock, refund, render, clerk.as_tool()], handoffs=[billing]),
    Agent("careful", model=Speaker(), strategy=twice, interrupt_before=["execute"]),
    Agent("both", model=Speaker(), strategy=_side_by_side()),
    *(Agent(each.__name__, strategy=each, model=Speaker()) for each in (survey, brittle, twice, review)),
]
app = App(*AGENTS)
