from agentq import Agent
from agentq.testing import ScriptedModel
from tests.llm.research import tides
from tests.server.agents import ended, submit


def test_a_runs_page_has_the_providers_tools_and_links_only_to_web_pages(serve):
    hostile = tides(title="<b id=own>", url="javascript:alert(1)")
    http = serve(Agent("a", model=ScriptedModel().on("plain", tides()).on("hostile", hostile)))
    runs = [submit(http, "a", text) for text in ("plain", "hostile")]
    for run in runs:
        ended(http, run)

    plain, other = (http.get(run.removeprefix("/v1")).text for run in runs)

    for shown in ("⇢ web_search", "max_uses_exceeded", "372", "at 06:12[1].", "High water 06:12", "Web searches"):
        assert shown in plain
    assert '<a href="https://tides.example/today" rel="noreferrer nofollow">Tide tables</a>' in plain
    assert "c2VhbGVk" not in plain
    assert "<b id=own>" not in other and "javascript:" not in other
