import base64
import random
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from agentq import Agent, Context, Document, Image, Message, Reply, RunFailed, StorageKey, tool
from agentq.testing import ScriptedModel, call
from tests.support.graphs import failure, line, texts
from tests.support.waiting import events_of


class Invoice(BaseModel):
    total: Annotated[int, Field(gt=0)]


@tool
def stock(sku: str) -> int:
    return 7


@tool
def price(sku: str) -> int:
    return 9


def extract(ctx: Context, text: str) -> Invoice:
    return ctx.llm.call(text, output=Invoice)


def streamed(run):
    return "".join(event.text for event in events_of(run, "text_delta"))


def test_a_call_gives_the_text_the_tool_calls_and_the_usage(start, api):
    def ask(ctx: Context, text: str) -> Reply:
        return ctx.llm.call(text)

    run = start(ask, "Go.", model=api(ScriptedModel(["Looking.", call(stock, sku="A1")])).claude(), tools=[stock])
    reply = Reply.model_validate(run.result(60))

    assert (reply.text, [(item.name, item.arguments) for item in reply.tool_calls]) == (
        "Looking.",
        [("stock", {"sku": "A1"})],
    )
    assert reply.usage == run.info().usage and reply.usage.output_tokens > 0


def test_structured_output_is_asked_for_natively_and_its_repairs_stay_out_of_the_history(start, api):
    def again(ctx: Context, invoice: Invoice) -> str:
        return f"{invoice!r} {ctx.llm.call('Thanks.').text}"

    model = ScriptedModel("Not JSON.", {"total": -1}, {"total": 5}, "Welcome.")
    server = api(model)
    run = start(line(extract, again), "Read.", model=server.claude(), tools=[stock])

    assert run.result(60) == "Invoice(total=5) Welcome."
    assert list(server.requests[0]["output_config"]["format"]["schema"]["properties"]) == ["total"]
    assert server.requests[0]["tool_choice"] == {"type": "none"}
    assert "total: Input should be greater than 0" in model.requests[2].messages[-1].text
    assert texts(run.history()) == ["Read.", '{"total":5}', "Thanks.", "Welcome."]
    assert streamed(run) == "Welcome."


def test_after_two_repairs_the_run_fails_with_the_last_problem(start):
    model = ScriptedModel(default={"total": 0})

    error = failure(start(extract, "Read.", model=model))

    assert (error.code, len(model.requests)) == ("invalid_output", 3)
    assert "no valid Invoice in 3 tries: total: Input should be greater than 0" in error.message


def test_a_node_can_set_the_repairs_and_catch_the_failure_and_still_be_entered_again(start):
    def lenient(ctx: Context, text: str) -> str:
        try:
            return repr(ctx.llm.call(text, output=Invoice, repairs=0))
        except RunFailed as error:
            ctx.sleep(0)
            return error.code

    model = ScriptedModel("No.")

    assert start(lenient, "Read.", model=model).result(60) == "invalid_output"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("kind", "answer", "value"),
    [
        (list[int], "[1, 2]", [1, 2]),
        (dict[str, int], {"a": 1}, {"a": 1}),
        (bool, "false", False),
        (Invoice | None, "null", None),
        (Invoice, '```json\n{"total": 3}\n```', Invoice(total=3)),
    ],
)
def test_any_json_type_can_be_the_output(start, api, kind, answer, value):
    def ask(ctx: Context, text: str) -> str:
        return repr(ctx.llm.call(text, output=kind))

    assert start(ask, "Go.", model=api(ScriptedModel(answer)).claude()).result(60) == repr(value)


def test_a_code_block_that_is_full_of_blanks_and_never_closed_is_sent_back_for_repair(start):
    def ask(ctx: Context, text: str) -> int:
        return ctx.llm.call(text, output=int)

    assert start(ask, "Go.", model=ScriptedModel(f"```json{' ' * 20_000}3", "4")).result(60) == 4


def test_with_reply_in_the_output_the_model_may_call_a_tool_first(start, api):
    def work(ctx: Context, text: str) -> Invoice:
        answer = ctx.llm.call(text, output=Invoice | Reply)
        while isinstance(answer, Reply):
            answer = ctx.llm.call(
                Message.tool(ctx.environment.execute_tools(answer.tool_calls)), output=Invoice | Reply
            )
        return answer

    model = ScriptedModel(call(price, sku="A1")).on("9", {"total": 9})

    assert start(work, "Go.", model=api(model).claude(), tools=[price]).result(60) == {"total": 9}


def test_a_required_tool_call_is_reminded_of_three_times(start, api):
    def insist(ctx: Context, text: str) -> str:
        return ctx.llm.call(text, tools="required").tool_calls[0].name

    willing, stubborn = ScriptedModel("No.", call(stock, sku="A1")), ScriptedModel(default="No.")

    assert start(insist, "Go.", model=api(willing).claude(), tools=[stock]).result(60) == "stock"
    assert failure(start(insist, "Go.", model=stubborn, tools=[stock])).code == "no_tool_call"
    assert len(stubborn.requests) == 4


def rewrite(llm):
    llm.system, llm.model, llm.tools, llm.max_tokens, llm.effort = "New.", "other", [price], 99, "low"
    llm.history = [Message.user("Rewritten.")]
    llm.call()


def setup_of(request):
    return request.system, request.model, [item.name for item in request.tools], request.max_tokens, request.effort


def run_session(start, api, change):
    def greet(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    def session(ctx: Context, text: str) -> str:
        change(ctx)
        ctx.sleep(0)
        return text

    model = ScriptedModel("A", "B", "C")
    graph = line(greet, session, (greet, {"name": "after"}))
    run = start(graph, "Hi.", model=api(model).claude("base"), system="Old.", tools=[stock, price], max_tokens=50)
    assert run.result(60) == "C"
    assert setup_of(model.requests[1]) == ("New.", "other", ["price"], 99, "low")
    return run, model.requests[2]


def test_a_write_session_changes_what_later_nodes_send_and_the_transcript_keeps_everything(start, api):
    def change(ctx):
        with ctx.llm.write_session() as llm:
            rewrite(llm)

    run, later = run_session(start, api, change)

    assert setup_of(later) == ("New.", "other", ["price"], 99, "low")
    assert texts(later.messages) == ["Rewritten.", "B", "A"]
    assert texts(run.history()) == ["Hi.", "A", "Rewritten.", "B", "A", "C"]


def read_only(ctx):
    with ctx.llm.read_session() as llm:
        rewrite(llm)


def aborted(ctx):
    with pytest.raises(KeyError), ctx.llm.write_session() as llm:
        rewrite(llm)
        raise KeyError


@pytest.mark.parametrize(("change", "text"), [(read_only, "AC"), (aborted, "ABC")])
def test_a_read_session_or_a_write_session_that_raises_changes_nothing(start, api, change, text):
    run, later = run_session(start, api, change)

    assert setup_of(later) == ("Old.", "base", ["stock", "price"], 50, None)
    assert texts(later.messages) == ["Hi.", "A", "A"]
    assert streamed(run) == text


def test_a_tool_that_the_agent_lacks_cannot_be_offered(start):
    def offer(ctx: Context, text: str) -> str:
        ctx.llm.tools = ["stok"]
        return text

    assert "Did you mean 'stock'?" in failure(start(offer, "x", tools=[stock])).message


def test_a_system_prompt_may_be_a_function_of_the_context_and_a_call_may_stay_out_of_the_stream(local):
    mood, model = StorageKey("mood", str), ScriptedModel("Private.", "Public.")

    def talk(ctx: Context, text: str) -> str:
        ctx.llm.call(text, stream=False)
        ctx.storage.set(mood, "calm")
        return ctx.llm.call(text).text

    agent = Agent("a", strategy=talk, model=model, system=lambda ctx: f"{ctx.tenant} {ctx.storage.get(mood)}")
    run = local(agent).submit("a", "Hi.", tenant="acme")

    assert (run.result(60), streamed(run)) == ("Public.", "Public.")
    assert [request.system for request in model.requests] == ["acme None", "acme calm"]


def stored_bytes(run):
    redis, readers = run._store.redis, {b"string": "GET", b"hash": "HGETALL"}
    keys = list(redis.scan_iter(f"{run._store.key.namespace}:*", count=5000))
    return repr(
        [redis.xrange(key) for key in keys if redis.type(key) == b"stream"]
        + [redis.lrange(key, 0, -1) for key in keys if redis.type(key) == b"list"]
        + [redis.execute_command(readers[redis.type(key)], key) for key in keys if redis.type(key) in readers]
    )


def test_media_in_an_input_and_in_a_tools_result_reach_the_model_and_are_stored_once(start, api):
    pdf = Document.from_bytes(b"%PDF-1.7\n" + random.Random(1).randbytes(30_000), "application/pdf")
    png = Image.from_bytes(b"\x89PNG" + random.Random(2).randbytes(30_000), "image/png")

    def screenshot() -> list[str | Image]:
        return ["The page.", png]

    server = api(ScriptedModel(call("screenshot"), call("screenshot"), "Seen."))
    run = start(None, ["Compare.", pdf], model=server.claude(), tools=[screenshot])

    assert run.result(60) == "Seen."
    first, *_, last = server.requests[-1]["messages"]
    assert first["content"][1]["source"] == {"type": "base64", "media_type": "application/pdf", "data": pdf.data}
    assert last["content"][0]["content"] == [
        {"type": "text", "text": "The page."},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png.data}},
    ]
    assert run.history()[0].parts[1] == pdf
    # A large text is stored in pieces, so a sample may straddle two, but none is there twice.
    stored = stored_bytes(run)
    for media in (pdf, png):
        counts = [stored.count(media.data[start : start + 40]) for start in range(0, len(media.data) - 40, 400)]
        assert max(counts) == 1
        assert sum(counts) > 0.8 * len(counts)


def test_a_call_takes_media_by_url_file_id_or_path(start, api, tmp_path):
    (tmp_path / "notes.md").write_text("Café")
    (tmp_path / "dot.png").write_bytes(b"\x89PNG")

    def look(ctx: Context, text: str) -> str:
        by_path = [Document.from_path(tmp_path / "notes.md"), Image.from_path(tmp_path / "dot.png")]
        return ctx.llm.call([Image(url="https://example.com/a.png"), Document(file_id="file_1"), *by_path, text]).text

    server = api(ScriptedModel("Seen."))

    assert start(look, "Look.", model=server.claude()).result(60) == "Seen."
    assert [(block["type"], block.get("source")) for block in server.requests[0]["messages"][0]["content"]] == [
        ("image", {"type": "url", "url": "https://example.com/a.png"}),
        ("document", {"type": "file", "file_id": "file_1"}),
        ("document", {"type": "text", "media_type": "text/plain", "data": "Café"}),
        ("image", {"type": "base64", "media_type": "image/png", "data": base64.b64encode(b"\x89PNG").decode()}),
        ("text", None),
    ]


def test_an_option_that_a_call_does_not_have_is_refused_by_name(start):
    def ask(ctx: Context, text: str) -> str:
        return ctx.llm.call(text, repair=1).text

    message = failure(start(ask, "Go.")).message
    assert "ctx.llm.call has no option 'repair'" in message and "'repairs'" in message
