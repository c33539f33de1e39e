"""Where a request asks for its prompt to be cached. The API writes an entry only at a mark."""

from agentq.llm.claude.options import Block


def marked(body: Block, mark: Block, automatic: bool) -> Block:
    """The tools and the system prompt each get a mark, so that runs share them. A third is for the conversation.

    With `automatic`, the API places that one.
    """
    changes: Block = {}
    tools = body.get("tools", [])
    loaded = [at for at, tool in enumerate(tools) if not tool.get("defer_loading")]
    # A request takes only four marks, so those that the user has put on tools stand in for ours.
    if loaded and not any("cache_control" in tool for tool in tools):
        changes["tools"] = _with_mark(tools, loaded[-1], mark)
    if "system" in body:
        changes["system"] = [{"type": "text", "text": body["system"], "cache_control": mark}]
    if automatic:
        changes["cache_control"] = mark
    else:
        *earlier, last = body["messages"]
        changes["messages"] = [*earlier, last | {"content": _with_mark(last["content"], -1, mark)}]
    return body | changes


def _with_mark(blocks: list[Block], at: int, mark: Block) -> list[Block]:
    copy = list(blocks)
    copy[at] = copy[at] | {"cache_control": mark}
    return copy
