"""Histories, files, prices and records that cross from one provider to another. The prices are made up."""

import base64
import json
from dataclasses import replace

import pytest

from agentq import Agent, Budget, Document, Fallback, Image, InvalidInput, Message, ProviderBlock, Reply, Text, Usage
from agentq.settings import Price
from agentq.store import prices
from agentq.strategies import ToolNode, model_plan, model_planner, model_reflect
from agentq.testing import Fault, ScriptedModel, call, replay
from tests.llm import files, research
from tests.strategies.planners.parts import add, compiled
from tests.support.runs import failure_of
from tests.support.waiting import PATIENCE

DOWN = Fault(503, retry_after=0)
ADD = call(add, a=1, b=2)
OWN_CALL = ADD.model_copy(update={"id": "from_code"})


@pytest.fixture
def there_and_back(serve, local):
    """Claude gives `first` and is then down for one call, which another provider answers with a call of `add`."""

    def run(first):
        own, claude = serve("claude", ScriptedModel(first, DOWN, "Back."))
        other, stand_by = serve("openai-chat", ScriptedModel(ADD))
        model = Fallback(replace(claude, server_tools=[research.SEARCH, research.CODE]), stand_by)
        agent = Agent("a", model=model, tools=[add])
        run = local(agent).submit("a", "Go.")
        assert run.result(PATIENCE).endswith("Back.")
        assert replay(agent, run.export()) == run.result()
        assert [(made.model, bool(made.error)) for made in run.model_calls()] == [
            (claude.name, False),
            (claude.name, True),
            (stand_by.name, False),
            (claude.name, False),
        ]
        return other.requests[0]["messages"], json.dumps(own.requests[-1]["messages"])

    return run


def test_another_provider_reads_a_cited_sentence_whole_and_claude_gets_its_sources_back(there_and_back):
    there, back = there_and_back(research.reply(*research.tides().message.parts, ADD, stop="tool_use"))

    assert there[1]["content"] == "I will look it up.\n\nHigh tide is at 06:12."
    assert all(kept in back for kept in ("encrypted_content", "encrypted_index", "signature"))


@pytest.mark.parametrize(
    "first",
    [
        research.reply("Searching.", research.use("s1", query="tide"), stop="pause_turn"),
        research.reply(research.use("s1", query="tide"), ADD, stop="tool_use"),
        research.reply(
            research.use("s1", "code_execution", code="add(1, 2)"),
            OWN_CALL,
            stop="tool_use",
            callers={OWN_CALL.id: {"type": "code_execution_20250825", "tool_id": "s1"}},
        ),
    ],
    ids=["paused", "beside a call", "calling from code"],
)
def test_a_server_tool_that_was_running_when_another_provider_took_over_is_not_sent_back(there_and_back, first):
    _, back = there_and_back(first)

    assert '"s1"' not in back


class Named(ScriptedModel):
    provider = "named"


def test_what_claude_wrote_in_version_0_1_goes_to_no_other_provider_and_still_goes_to_claude(serve, local):
    """That version signed no reply with its provider, and only its Claude adapter gave one a prefix."""
    parts = [ProviderBlock(block={"type": "compaction", "content": "Private."}), Text(text="So far.")]
    earlier = [Message.user("Go."), Message(role="assistant", parts=parts, prefix="0123456789abcdef", paused=True)]

    def go_on(ctx, input: str) -> str:
        for message in earlier:
            ctx.llm.append(message)
        return ctx.llm.call(input or None).text

    (chat, chat_model), (own, claude) = (serve(name, ScriptedModel("Done.")) for name in ("openai-chat", "claude"))
    models = {"chat": chat_model, "named": Named("Done."), "claude": claude}
    client = local(*(Agent(name, strategy=go_on, model=model) for name, model in models.items()))

    for name in models:
        assert client.submit(name, "More." * (name == "claude")).result(PATIENCE).endswith("Done.")
    assert [message["role"] for message in chat.requests[0]["messages"]] == ["user", "assistant", "user"]
    assert models["named"].requests[0].messages[1].parts == parts[1:]
    assert "Private." in json.dumps(own.requests[0])


def test_files_by_reference_reach_the_model_that_takes_over_and_stay_references_in_the_record(serve, local):
    _, claude = serve("claude", ScriptedModel(default=DOWN))
    server, stand_by = serve("openai-chat", ScriptedModel(call("chart"), "Seen."))

    def chart() -> Image:
        return Image(file="chart.png")

    agent = Agent("a", model=Fallback(claude, stand_by), tools=[chart])
    given = {"a.pdf": files.PDF, "chart.png": files.png(5, 7), "c.csv": "né,1".encode("utf-16")}
    run = local(agent).submit("a", ["Read.", Document(file="a.pdf"), Document(file="c.csv")], files=given)

    assert run.result(PATIENCE) == "Seen."
    sent = json.dumps(server.requests[1], ensure_ascii=False)
    assert "né,1" in sent and all(base64.b64encode(given[name]).decode() in sent for name in ("a.pdf", "chart.png"))
    assert [(part.file, part.data) for part in run.model_calls()[-1].request.messages[0].parts[1:]] == [
        ("a.pdf", None),
        ("c.csv", None),
    ]
    assert replay(agent, run.export(), files=given) == "Seen."


def test_a_fleet_price_lets_a_chat_model_take_a_budget_in_dollars_whenever_it_is_chosen(serve, local):
    dollar = Reply(message=Message.assistant("Yes."), usage=Usage(input_tokens=1000, output_tokens=1000))
    server, model = serve("openai-chat", ScriptedModel(default=dollar))
    own_key = Agent("own", model=lambda ctx: server.chat_model(api_key=ctx.secrets["key"]))
    client, secrets = local(Agent("fixed", model=model), own_key), {"key": "dummy-key-ann"}
    with pytest.raises(InvalidInput, match="agentq prices set my-model"):
        client.submit("fixed", "Go.", budget=Budget(usd=5))
    chosen = client.submit("own", "Go.", budget=Budget(usd=5), secrets=secrets)
    assert failure_of(chosen).code == "unknown_price"

    prices.override(client._core.store, model.name, Price(input=500, output=500))
    chosen.retry(secrets=secrets)

    for run in (chosen, client.submit("fixed", "Go.", budget=Budget(usd=5))):
        assert (run.result(PATIENCE), run.info().cost_usd, run.model_calls()[-1].cost_usd) == ("Yes.", 1, 1)
    assert replay(own_key, chosen.export(), secrets={"key": "any-value"}) == "Yes."


@pytest.mark.parametrize("provider", ["openai-chat", "openai", "google", "bedrock"])
def test_the_planners_and_plan_act_reflect_run_on_every_provider(provider, serve, local):
    sums, total = [ADD, call(add, a=3, b=4)], call(add, a=3, b=7)
    plan, notes = {"goal": "A sum.", "steps": ["Add."]}, [{"note": "Fine.", "confidence": n} for n in (7, 0.4, 0.9)]
    script = ScriptedModel(plan, sums, "Added.", "It is ten.", sums, *notes[:2], total, notes[2], "Ten.")
    _, model = serve(provider, script)
    client = local(
        Agent("planner", strategy=model_planner(), model=model, tools=[add]),
        compiled(model_plan(), ToolNode([add]), model_reflect(), model=model),
    )

    assert client.submit("planner", "1 + 2 + 3 + 4?").result(PATIENCE) == "It is ten."
    assert client.submit("par", "1 + 2 + 3 + 4?").result(PATIENCE) == {
        "answer": "Ten.",
        "confidence": 0.9,
        "rounds": 2,
        "calls_made": 3,
    }
