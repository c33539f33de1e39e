import pytest

from agentq import ConfigError, Context, Graph, Image, Message, ToolCall, ToolResult, nodes
from agentq.strategies import ToolCalls, single_run, single_run_with_history_compression
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, echo, results, said
from tests.support.waiting import events_of, nodes_of

NOTES = "My notes on the conversation so far:\n\n"


def calling(*names):
    return Message.assistant("", [ToolCall(id=name, name=name) for name in names])


def result(name):
    return Message.tool([ToolResult(call_id=name, name=name, text=name.upper())])


TALK = [
    *(Message.user("u1"), calling("a"), result("a"), Message.assistant("r1")),
    *(Message.user("u2"), calling("b"), result("b"), Message.assistant("r2")),
]


def summarised(request):
    return said(request.messages)[:-1]


@pytest.fixture
def compress(start):
    """Gives the history that a form leaves of some messages."""

    def compress(form, messages, model):
        def fill(ctx: Context, text: str) -> str:
            ctx.llm.append(*messages)
            return text

        def read(ctx: Context, text: str) -> list[str]:
            return said(ctx.history)

        graph = chain(fill, nodes.compress_history(str, form=form), read, output=list[str])
        compress.run = start(graph, model, system="Be kind.", tools=[add])
        return compress.run.result(60)

    return compress


def test_the_whole_history_becomes_the_first_message_and_a_summary_and_the_transcript_stays(compress):
    model = ScriptedModel("S")

    assert compress(None, TALK, model) == ["u1", NOTES + "S"]
    (request,) = model.requests
    assert (summarised(request), request.system, request.allow_tools) == (said(TALK), "Be kind.", False)
    assert said(compress.run.history()) == [*said(TALK), NOTES + "S"]
    assert events_of(compress.run, "text_delta") == []


@pytest.mark.parametrize(("count", "first"), [(1, 7), (2, 5), (3, 5), (4, 4), (99, 0)])
def test_the_last_messages_are_summarised_and_never_cut_from_their_call(compress, count, first):
    model = ScriptedModel("S")

    assert compress(nodes.LastMessages(count), TALK, model) == ["u1", NOTES + "S"]
    assert [text for text in summarised(model.requests[0]) if text != "Continue."] == said(TALK[first:])


def test_each_chunk_gets_a_summary_and_a_call_keeps_its_result(compress):
    model = ScriptedModel("S1", "S2", "S3", "S4")

    assert compress(nodes.Chunks(2), TALK, model) == ["u1", NOTES + "S1\n\nS2\n\nS3\n\nS4"]
    sent = [[text for text in said(request.messages) if text != "Continue."] for request in model.requests]
    assert [[text.partition("Summarise")[0] for text in texts] for texts in sent] == [
        ["u1", "a()", "=A", ""],
        ["r1", "u2"],
        ["b()", "=B", ""],
        ["r2", ""],
    ]


def test_facts_keep_only_what_is_known_of_the_named_concepts(compress):
    model = ScriptedModel({"budget": ["900 EUR", "No more"], "json": []})

    kept = compress(nodes.Facts(budget="What can be spent", json="Formats"), TALK, model)

    facts = "budget (What can be spent):\n- 900 EUR\n- No more\n\njson (Formats):\n- Nothing is known."
    assert kept == ["u1", NOTES + facts]
    assert list(model.requests[0].output_schema["properties"]) == ["budget", "json"]


def test_a_form_of_ones_own_needs_only_a_summary(compress):
    class Count(nodes.Compression):
        def summarise(self, ctx, messages):
            return f"{len(messages)} messages"

    assert compress(Count(), TALK, ScriptedModel()) == ["u1", NOTES + "8 messages"]


@pytest.mark.parametrize(
    ("tail", "kept", "shown"),
    [
        ([calling("c", "d")], ["c() d()"], []),
        ([calling("c", "d"), result("c")], ["d()"], ["c()", "=C"]),
    ],
)
def test_unanswered_calls_and_the_request_that_they_serve_stay(compress, tail, kept, shown):
    model = ScriptedModel("S")

    assert compress(None, [*TALK, Message.user("u3"), *tail], model) == ["u1", NOTES + "S", "u3", *kept]
    assert summarised(model.requests[0])[len(TALK) + 1 :] == shown


@pytest.mark.parametrize("messages", [[], TALK[:1], TALK[:2]])
def test_with_nothing_to_summarise_the_model_is_not_called(compress, messages):
    assert compress(None, messages, ScriptedModel()) == said(messages)


@pytest.mark.parametrize(("form", "answers"), [(None, [" "]), (nodes.Chunks(4), ["S", " "])])
def test_an_empty_summary_loses_nothing(compress, form, answers):
    assert compress(form, TALK, ScriptedModel(*answers)) == said(TALK)
    assert "empty" in events_of(compress.run, "problem_reported")[0].message


def test_compressing_between_a_call_and_its_result_still_pairs_them(start):
    graph = Graph("main")
    ask, send = graph.add(nodes.llm_request()), graph.add(nodes.send_results())
    squeeze = graph.add(nodes.compress_history(list[ToolResult]))
    graph.start.to(graph.add(single_run())).to(ask).on_tool_calls().to(graph.add(nodes.execute_tools())).to(squeeze)
    squeeze.to(send).on_text().to(graph.finish)
    model = ScriptedModel("Add.", call(add, a=1, b=2), "S", "Three.")

    assert start(graph, model, tools=[add]).result(60) == "Three."
    assert said(model.requests[-1].messages) == ["Go.", NOTES + "S", "Add.", "add()", "=3"]


def test_past_the_token_threshold_fresh_results_are_summarised_too_and_the_loop_goes_on(start):
    long = "x" * 4000
    model = ScriptedModel(call(echo, text="short"), call(echo, text=long), "S", call(echo, text="more"), "Done.")

    run = start(single_run_with_history_compression(when=1000), model, tools=[echo], system="Be kind.")

    assert run.result(60) == "Done."
    assert nodes_of(run) == ["ask", "execute", "send", "execute", "record", "compress", "resume", "execute", "send"]
    assert results(model.requests[2])[0].text == long
    assert said(model.requests[3].messages) == ["Go.", NOTES + "S", "Continue."]
    assert {request.system for request in model.requests} == {"Be kind."}
    assert f"={long}" in said(run.history())
    assert start.server.requests[-1]["messages"][-2]["content"][0]["type"] == "thinking"


def test_a_short_conversation_is_not_compressed_by_default(start):
    run = start(single_run_with_history_compression(), ScriptedModel(call(echo, text="a"), "Done."), tools=[echo])

    assert (run.result(60), nodes_of(run)) == ("Done.", ["ask", "execute", "send"])


def test_a_predicate_replaces_the_threshold_and_typed_output_still_works(start):
    strategy = single_run_with_history_compression(
        when=lambda messages: len(messages) >= 3, mode=ToolCalls.PARALLEL, output=int
    )
    model = ScriptedModel(call(add, a=1, b=2), "S1", call(add, a=3, b=4), "S2", "7")

    assert start(strategy, model, tools=[add]).result(60) == 7
    assert NOTES + "S1" in said(model.requests[3].messages)
    assert said(model.requests[4].messages) == ["Go.", NOTES + "S2", "Continue."]


def test_a_thread_is_compressed_between_turns_and_never_loses_the_question_in_hand(start):
    strategy = single_run_with_history_compression(when=lambda messages: len(messages) >= 3)
    model = ScriptedModel("A1", "S1", call(add, a=1, b=2), "S2", "A2")

    assert start(strategy, model, "Q1", thread="t", tools=[add]).result(60) == "A1"
    assert start.client.submit("agent", "Q2", thread="t").result(60) == "A2"

    assert said(model.requests[2].messages) == ["Q1", NOTES + "S1", "Q2"]
    assert said(model.requests[4].messages) == ["Q1", NOTES + "S2", "Q2"]


def test_the_estimate_counts_text_by_its_length_and_an_image_at_a_fixed_size():
    image = Image.from_bytes(bytes(1_000_000), "image/png")
    shown = Message.tool([ToolResult(call_id="a", name="a", text="", media=[image])])

    assert 1000 <= nodes.estimate_tokens([Message.user("x" * 4000)]) < 1050
    assert 4000 <= nodes.estimate_tokens([Message.user([image]), shown]) < 4050


@pytest.mark.parametrize(
    "build",
    [
        lambda: nodes.LastMessages(0),
        lambda: nodes.Chunks(1.5),
        nodes.Facts,
        lambda: single_run_with_history_compression(when=0),
        lambda: single_run_with_history_compression(ToolCalls.PARALLEL),
    ],
)
def test_a_form_or_a_trigger_that_means_nothing_is_refused(build):
    with pytest.raises(ConfigError):
        build()
