"""The agents that the benchmarks' workers host. Every model here is scripted."""

import os
import time

from agentq import Agent, App, Message, Reply, ToolCall
from tests.bench.workload import CALLS, ROUNDS, TEXT


class Looping:
    """An input of "<rounds> <calls> <tool> <seconds>" makes that many rounds of calls, each reply taking that long."""

    name = "scripted"

    def complete(self, request, stream):
        rounds, calls, tool, seconds = request.messages[0].text.split()
        time.sleep(float(seconds))
        turn = len(request.messages) // 2
        text = long_text(f"reply {turn}") if tool == "read" else TEXT
        for start in range(0, len(text), 400):
            stream.text(text[start : start + 400])
        if turn == int(rounds):
            return Reply(message=Message.assistant(text))
        made = [ToolCall(name=tool, arguments={"turn": turn} if tool == "read" else {}) for _ in range(int(calls))]
        return Reply(message=Message.assistant(text, made), stop_reason="tool_use")


def job(rounds=ROUNDS, calls=CALLS, tool="instant", seconds=0):
    return f"{rounds} {calls} {tool} {seconds}"


def long_text(label):
    """Half a turn, since a reply and a result make one. No other turn has the same text."""
    return f"{label} ".ljust(int(os.environ.get("TEST_TURN_BYTES", 4096)) // 2, "x")


def instant() -> str:
    return TEXT


def second() -> str:
    time.sleep(1)
    return TEXT


def read(turn: int) -> str:
    return long_text(f"result {turn}")


app = App(Agent("loop", model=Looping(), tools=[instant, second, read], max_steps=1000), Agent("sdk"))
