"""Scripted replies in which the provider runs tools, in the shapes that the API gives them."""

from agentq import Message, Reply, Usage
from agentq.llm.messages import ProviderBlock, Text

SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 3}
CODE = {"type": "code_execution_20250825", "name": "code_execution"}


def reply(*parts, stop="end_turn", searches=0, **provider_data):
    parts = [Text(text=part) if isinstance(part, str) else part for part in parts]
    message = Message(role="assistant", parts=parts, provider_data=provider_data)
    usage = Usage(input_tokens=1000, output_tokens=100, web_searches=searches)
    return Reply(message=message, stop_reason=stop, usage=usage)


def use(id, name="web_search", **input):
    return ProviderBlock(block={"type": "server_tool_use", "id": id, "name": name, "input": input})


def result(id, content, name="web_search"):
    return ProviderBlock(block={"type": f"{name}_tool_result", "tool_use_id": id, "content": content})


def found(id, title="Tide tables", url="https://tides.example/today"):
    return result(id, [{"type": "web_search_result", "title": title, "url": url, "encrypted_content": "c2VhbGVk"}])


def cited(text, title="Tide tables", url="https://tides.example/today"):
    source = {"url": url, "title": title, "cited_text": "High water 06:12", "encrypted_index": "aW5kZXg="}
    return Text(text=text, citations=[{"type": "web_search_result_location"} | source])


def tides(**source):
    ran = {"type": "bash_code_execution_result", "stdout": "372\n", "stderr": "", "return_code": 0, "content": []}
    return reply(
        "I will look it up.",
        use("s1", query="high tide"),
        found("s1", **source),
        use("s2", query="low tide"),
        result("s2", {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}),
        use("s3", "bash_code_execution", command="echo $((6*60+12))"),
        result("s3", ran, "bash_code_execution"),
        "High tide is ",
        cited("at 06:12", **source),
        ".",
        searches=1,
    )
