"""The tool with which a model passes the conversation to another agent. `engine/handoffs.py` acts on its result."""

from typing import Any

from pydantic import create_model
from pydantic_core import to_json

from agentq.core import limits
from agentq.errors import ToolError
from agentq.tools.context import ToolContext
from agentq.tools.parameters import Checked
from agentq.tools.tool import AnyTool, Tool


def handoff_tool(agent: str, description: str, input: Any = None) -> AnyTool:
    """`input` is the type that the model must fill in, for an agent that cannot begin from the conversation alone."""
    fields: dict[str, Any] = {} if input is None else {"input": (input, ...)}
    arguments = create_model(agent, **fields)

    def transfer(ctx: ToolContext) -> str:
        if not ctx._call.in_main_line:
            raise ToolError("The conversation cannot be handed on from a parallel branch. Finish this part yourself.")
        return f"The agent {agent} has taken over this conversation, and answers from here on."

    return Tool(
        name=f"transfer_to_{agent}"[: limits.NAME_LENGTH],
        description=f"Hands the conversation to the agent {agent}, which answers from then on. {description}".strip(),
        schema=arguments.model_json_schema(),
        function=transfer,
        bind=lambda given: Checked(dict(arguments.model_validate_json(to_json(given))), transfer),
    )
