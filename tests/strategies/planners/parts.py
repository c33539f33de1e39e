"""Hand-written nodes and tools that the plan-act-reflect tests share."""

from agentq import Message, tool
from agentq.strategies import PlanActReflectAgent, ToolNode
from agentq.testing import call


@tool
def add(a: int, b: int) -> int:
    return a + b


def asks(*calls):
    return Message.assistant(tool_calls=calls)


ADD = asks(call(add, a=1, b=2))
DONE = Message.assistant("Done.")


def playing(*script):
    """A PLAN that appends the script's next message, and repeats the last one."""

    def plan(state):
        state.messages.append(script[min(state.rounds, len(script) - 1)])
        return state

    return plan


def reflect(state):
    state.messages.append(Message.assistant("Noted."))
    return state


def compiled(plan=None, tools=None, reflecting=reflect, base=None, **options):
    return (base or PlanActReflectAgent()).compile(
        plan or playing(ADD, DONE), tools or ToolNode([add]), reflecting, name="par", **options
    )


def results_of(run):
    return [result for message in run.history() for result in message.tool_results]


def texts(messages):
    return [message.text or " ".join(result.text for result in message.tool_results) for message in messages]
