"""Compression's own requests fit the model, whatever the form and however large one message is."""

import re

import pytest

from agentq import Agent, Context, Message, Reply, RunFailed, ToolCall, ToolResult, Usage, nodes
from agentq.strategies import single_run_with_history_compression
from agentq.testing import Fault, MessagesServer, ScriptedModel, call
from tests.llm.files import PDF, unchecked_document
from tests.support.runs import failure_of
from tests.support.waiting import nodes_of

LINES = [f"line-{n}." for n in range(3000)]
LOG = "\n".join(LINES)


def results(*texts):
    calls = [ToolCall(id=f"call_{n}", name="read") for n in range(len(texts))]
    answers = [ToolResult(call_id=call.id, name="read", text=text) for call, text in zip(calls, texts, strict=True)]
    return [Message.user("Read."), Message.assistant("", calls), Message.tool(answers)]


HISTORIES = {
    "one result": results(LOG),
    "many results": results(*("\n".join(LINES[start : start + 100]) for start in range(0, 3000, 100))),
    "one document": [Message.user("Hi."), Message.user([unchecked_document(LOG.encode())]), Message.assistant("Ok.")],
}


class Own(nodes.Compression):
    def summarise(self, ctx, messages):
        with ctx.llm.read_session() as llm:
            llm.history = messages
            return llm.call("Be brief.").text


def notes(request):
    return {"lines": ["There are lines."]} if request.output_schema else "Notes."


def lines_read(model):
    texts = (message.model_dump_json() for request in model.requests for message in request.messages)
    return [line for text in texts for line in re.findall(r"line-\d+\.", text)]


@pytest.fixture
def compress(local):
    """Gives the run of a node that compresses these messages, and is then entered again."""

    def compress(form, messages, model, **options):
        def squeeze(ctx: Context, text: str) -> str:
            ctx.llm.append(*messages)
            form.apply(ctx)
            ctx.sleep(0)
            return ctx.history[1].text

        return local(Agent("a", strategy=squeeze, model=model, **options)).submit("a", "")

    return compress


@pytest.mark.parametrize(
    "form",
    [nodes.WholeHistory(), nodes.LastMessages(3), nodes.Chunks(1), nodes.Facts(lines="The lines"), Own()],
    ids=lambda form: type(form).__name__,
)
@pytest.mark.parametrize("messages", [HISTORIES["one result"], HISTORIES["many results"]], ids=["one", "many"])
def test_every_line_is_read_once_in_requests_that_fit_a_small_context(compress, form, messages):
    with MessagesServer(model := ScriptedModel(default=notes), context_tokens=2000) as server:
        summary = compress(form, messages, server.claude(), system="Be kind. " * 100).result(60)

    assert lines_read(model) == LINES
    assert len(summary) < 200
    assert 0 < len(server.refusals) <= 4
    assert all("prompt is too long" in refusal for refusal in server.refusals)


def test_a_text_document_is_cut_like_any_text(compress):
    with MessagesServer(model := ScriptedModel(default=notes), context_tokens=2000) as server:
        compress(nodes.WholeHistory(), HISTORIES["one document"], server.claude()).result(60)

    assert lines_read(model) == LINES


def test_a_usual_context_is_never_overrun_to_find_its_size(compress, api):
    server = api(ScriptedModel(default=notes), context_tokens=200_000)

    compress(nodes.WholeHistory(), results("x" * 900_000), server.claude(), system="y" * 300_000).result(60)

    assert len(server.requests) == 5


def test_a_pdf_that_does_not_fit_by_itself_is_noted_and_the_rest_is_read(compress):
    def read(request):
        has_pdf = "application/pdf" in str(request.messages)
        return Fault(400, message="prompt is too long") if has_pdf else "Notes."

    pdf = unchecked_document(PDF, "application/pdf")
    messages = [Message.user("Hi."), Message.user([LINES[0], pdf, LINES[1]]), Message.assistant("Ok.")]
    with MessagesServer(model := ScriptedModel(default=read)) as server:
        assert compress(nodes.WholeHistory(), messages, server.claude()).result(60).endswith("Notes.")

    model.requests = [request for request in model.requests if read(request) == "Notes."]
    assert lines_read(model) == LINES[:2]
    assert "too long for the model" in str(model.requests)


@pytest.mark.parametrize(("reason", "written"), [("model_context_window_exceeded", 0), ("max_tokens", 12)])
def test_a_summary_that_runs_out_of_context_is_made_in_pieces(compress, reason, written):
    cut_off = Reply(message=Message.assistant("Half"), stop_reason=reason, usage=Usage(output_tokens=written))

    run = compress(nodes.WholeHistory(), HISTORIES["one result"], ScriptedModel(cut_off, default="Notes."))

    assert run.result(60).endswith("\nNotes.")


def test_summaries_that_do_not_shrink_are_kept_as_they_are(compress):
    with MessagesServer(ScriptedModel(default="long " * 1500), context_tokens=2000) as server:
        assert "long" in compress(nodes.WholeHistory(), results(LOG[:9000]), server.claude()).result(60)


def test_a_system_prompt_that_leaves_no_room_is_named_after_a_few_tries(compress):
    with MessagesServer(ScriptedModel(default=notes), context_tokens=2000) as server:
        run = compress(nodes.WholeHistory(), HISTORIES["one result"], server.claude(), system="x" * 9000)

        with pytest.raises(RunFailed, match="beside the system prompt and the tools"):
            run.result(60)
    assert len(server.requests) < 12


def test_a_call_that_overflows_is_made_once_more_if_its_handler_changed_the_history(start):
    def ask(ctx: Context, form: str) -> str:
        ctx.llm.append(*HISTORIES["one result"])
        handler = {"compress": lambda: nodes.WholeHistory().apply(ctx), "nothing": lambda: None}[form]
        return ctx.llm.call("Well?", on_overflow=handler).text

    with MessagesServer(ScriptedModel(default="Notes.").on("Well?", "Fine."), context_tokens=2000) as server:
        with pytest.raises(RunFailed, match="prompt is too long"):
            start(ask, "nothing", model=server.claude()).result(60)
        assert len(server.requests) == 1

        assert start(ask, "compress", model=server.claude()).result(60) == "Fine."


def test_the_estimate_counts_a_text_document_by_its_length_and_with_a_context_the_whole_request(start):
    def lookup(name: str) -> str:
        return name

    lookup.__doc__ = "z" * 8000

    def measure(ctx: Context, text: str) -> list[int]:
        messages = [Message.user([unchecked_document(b"x" * 40_000)])]
        return [nodes.estimate_tokens(messages), nodes.estimate_tokens(messages, ctx)]

    alone, whole = start(measure, "", model=ScriptedModel(), system="y" * 4000, tools=[lookup]).result(60)

    assert (alone, whole // 100) == (10_000, 130)


@pytest.mark.parametrize("large", [None, "system", "tools"])
def test_the_strategy_counts_the_system_prompt_and_the_tools(start, large):
    def ping() -> str:
        return "pong"

    ping.__doc__ = "z" * (8000 if large == "tools" else 10)
    system = "y" * (8000 if large == "system" else 10)
    model = ScriptedModel(call("ping"), default="Done.")

    run = start(single_run_with_history_compression(when=1000), "Go.", model=model, system=system, tools=[ping])

    assert (run.result(60), "compress" in nodes_of(run)) == ("Done.", large is not None)


def test_a_thread_on_a_small_model_outlives_a_huge_prompt_a_huge_result_and_its_own_length(local):
    def read() -> str:
        return LOG

    model = ScriptedModel("Fine.", call("read"), default="Fine.")
    with MessagesServer(model, context_tokens=2000) as server:
        agent = Agent("a", strategy=single_run_with_history_compression(), tools=[read], model=server.claude())
        client = local(agent)

        assert "prompt is too long" in failure_of(client.submit("a", "word " * 5000, thread="t")).message
        prompts = ["Never mind.", "Read.", *(f"{n} {'word ' * 400}" for n in range(8))]
        assert [client.submit("a", prompt, thread="t").result(60) for prompt in prompts] == ["Fine."] * 10

    assert lines_read(model) == LINES
