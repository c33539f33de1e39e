"""The surveying agent, as the demo's workers load it."""

import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentq import Agent, App, tool
from agentq.demo.plan import GATE_FILE, PLAN_FILE, Plan
from agentq.demo.tree import Excerpt, Listing, Matches, Size, Tree
from agentq.llm.claude import adapter  # noqa: F401  (The SDK is slow to import, which would show as the first step's time.)

SYSTEM = (
    "You survey a source tree for an engineer who is new to it. List it, measure its folders and read a few of its "
    "main files, making several calls at once where you can. After at most five rounds, write a plain-text report "
    "of under 200 words: what it is, how it is laid out and where to start reading. State only what the tools showed."
)

plan = Plan.model_validate_json(Path(PLAN_FILE).read_bytes())
tree = Tree(plan.root)


@tool
def list_folder(path: str = ".") -> Listing:
    """The folders and files directly in a folder."""
    time.sleep(plan.pause)
    return tree.list_folder(path)


@tool
def measure(path: str = ".") -> Size:
    """Counts the text files and lines under a folder, and names the largest files."""
    time.sleep(plan.pause)
    return tree.measure(path)


@tool
def read_file(
    path: str, start: Annotated[int, Field(ge=1)] = 1, lines: Annotated[int, Field(ge=1, le=200)] = 40
) -> Excerpt:
    """Some lines of a text file."""
    time.sleep(plan.pause)
    while Path(GATE_FILE).exists():
        time.sleep(0.02)
    return tree.read_file(path, start, lines)


@tool
def search(text: Annotated[str, Field(min_length=1)]) -> Matches:
    """Counts the files that hold this exact text, and shows the first matches."""
    time.sleep(plan.pause)
    return tree.search(text)


app = App(
    Agent("survey", system=SYSTEM, model=plan.model, tools=[list_folder, measure, read_file, search], max_steps=30)
)
