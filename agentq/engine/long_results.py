"""A tool's result that is too long for the model is kept whole as a file, and the model gets a tool to read on."""

import logging
from dataclasses import replace
from functools import cache

from agentq.core import masking
from agentq.core.codec import digest
from agentq.engine.attempt import Attempt
from agentq.engine.files import StepFiles
from agentq.errors import AgentqError, InvalidInput, NotFound, ToolError
from agentq.files.blobs import Missing
from agentq.llm.messages import ToolResult
from agentq.llm.model import ModelRequest
from agentq.tools import results
from agentq.tools.context import ToolContext
from agentq.tools.tool import AnyTool, tool

log = logging.getLogger("agentq")

READER = "read_tool_result"

_FOLDER = "tool-results/"
_FOOTER = 100


def shortened(attempt: Attempt, result: ToolResult) -> ToolResult:
    """The result as the model gets it. With nowhere to keep the whole, its middle is lost."""
    settings = attempt.store.settings
    limit = settings.tool_result_characters
    short = results.shortened(result, limit)
    if not settings.files_url or len(short.text) <= limit:
        return short
    whole = masking.text(result.text)
    name = f"{_FOLDER}{digest(whole, size=6)}.txt"
    try:
        StepFiles(attempt).put(name, whole.encode(errors="replace"))
    except AgentqError as error:  # The tool has run, and must not run again for this.
        problem = settings.redact(f"The long result of {result.name} was cut, and not kept as a file. {error}")
        log.warning("%s", problem)
        attempt.emit("problem_reported", message=problem)
        return short
    pointer = (
        f"The result of {result.name} is shown without its middle. All {len(whole):,} characters are in the file "
        f"{name}. To read on, call {READER} with start={limit - limit // 4}."
    )
    return short.model_copy(update={"file": name, "note": f"{short.note}\n{pointer}".lstrip()})


def with_reader(request: ModelRequest, limit: int) -> ModelRequest:
    """Offers the tool only once there is something to read, and only beside others, whose calls the graph runs."""
    if not request.tools or any(spec.name == READER for spec in request.tools):
        return request
    results = (result for message in request.messages if message.role == "tool" for result in message.tool_results)
    if not any(result.file for result in results):
        return request
    return replace(request, tools=[*request.tools, reader(limit).spec])


@cache
def reader(limit: int) -> AnyTool:
    """Its own results are within `limit`. It reads no file but a kept result, so it gives a model nothing new."""

    @tool(name=READER, retries=2)
    def read(ctx: ToolContext, file: str, start: int = 0, search: str = "") -> str:
        """Reads a part of a tool's result that was too long to be shown whole.

        Args:
            file: The name that came with the result.
            start: How many characters to skip.
            search: If given, reading begins at the first line from `start` on that holds this exact text.
        """
        text = _kept(ctx, file)
        if not 0 <= start < len(text):
            raise ToolError(f"start must be from 0 to {len(text) - 1}.")
        if search:
            if (found := text.find(search, start)) < 0:
                return f"That text does not occur from character {start} on."
            start = max(text.rfind("\n", 0, found) + 1, start, found - limit // 4)
        end = start + limit - _FOOTER
        rest = f"To read on, give start={end}." if end < len(text) else "This is the end."
        return f"{text[start:end]}\n[Characters {start} to {min(end, len(text))} of {len(text)}. {rest}]"

    return read


def _kept(ctx: ToolContext, name: str) -> str:
    try:
        if name.startswith(_FOLDER):
            return ctx.files.read(name).decode(errors="replace")
    except Missing:
        raise
    except (NotFound, InvalidInput):
        pass
    raise ToolError(f"No result is kept as {name[:100]!r}. Give the name that came with the result.")
