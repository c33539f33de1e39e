from agentq import Agent
from agentq.testing import ScriptedModel
from tests.llm.research import tides


def test_the_transcript_has_the_providers_tools_and_the_sources_of_each_claim(agentq, host):
    run = host(Agent("a", model=ScriptedModel(tides(title="Tide\x1b[2J\ntables")))).submit("a", "When?")
    run.result(60)

    assert agentq("history", run.id).out.splitlines() == [
        "user       When?",
        "assistant  I will look it up.",
        'assistant  web_search({"query": "high tide"}), run by the provider',
        "assistant  web_search gave: 1 result",
        "           1. Tide\\x1b[2J tables https://tides.example/today",
        'assistant  web_search({"query": "low tide"}), run by the provider',
        "assistant  web_search failed: max_uses_exceeded",
        'assistant  bash_code_execution({"command": "echo $((6*60+12))"}), run by the provider',
        "assistant  bash_code_execution gave: 372",
        "assistant  High tide is at 06:12[1].",
        "           [1] Tide\\x1b[2J tables https://tides.example/today",
    ]
    assert "1,100 tokens, 1 web search, cost unknown" in agentq("status", run.id).out
