from agentq import Agent, Fallback, ModelError
from agentq.testing import ScriptedModel
from tests.server.agents import ended, submit


def test_the_page_and_the_history_name_the_model_that_answered(serve):
    down = ScriptedModel(ModelError("Overloaded.", transient=True), name="first")
    http = serve(Agent("a", model=Fallback(down, ScriptedModel("Hi.", name="<b>second"))))
    ended(http, run := submit(http, "a"))

    page = http.get(run.removeprefix("/v1")).text

    assert "<i>ScriptedModel</i> &lt;b&gt;second</span>" in page
    assert "first failed, so the call goes to &lt;b&gt;second" in page
    assert '"model":"<b>second"' in http.get(f"{run}/history").text
