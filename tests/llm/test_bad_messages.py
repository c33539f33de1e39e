"""One bad message fails the run that asked it at most, and never the thread."""

import json

import pytest

from agentq import Agent, Context, Document, Image, Message, Reply, RunFailed, ToolResult, nodes
from agentq.llm.claude import media
from agentq.llm.messages import ProviderBlock
from agentq.strategies import ToolCalls, single_run
from agentq.testing import Fault, MessagesServer, ScriptedModel, call
from tests.llm.files import PDF, SVG, docx, png, unchecked_document, unchecked_image
from tests.support.runs import failure_of
from tests.support.waiting import events_of

REFUSED = {
    "svg": (unchecked_image(SVG, "image/svg+xml"), "Convert it"),
    "tall": (unchecked_image(png(1, 8001)), "8,000"),
    "docx": (unchecked_document(docx()), "Export it"),
    "legacy text": (unchecked_document("Müller".encode("cp1252")), "UTF-8"),
    "empty": (unchecked_document(b""), "empty"),
    "no address": (Image(url=""), "empty"),
}
LINK = Image(url="https://example.com/gone.png")


def gone(*paths):
    return Fault(400, error_code="media_download_failed", paths=paths, message="It could not be downloaded.")


def blocks(request):
    outer = [block for turn in request["messages"] for block in turn["content"]]
    return outer + [item for block in outer if block["type"] == "tool_result" for item in block["content"]]


def count(request, kind):
    return sum(block["type"] == kind for block in blocks(request))


def begins_with(later, earlier):
    return later["messages"][: len(earlier["messages"])] == earlier["messages"]


@pytest.fixture
def chat(local):
    """`chat(server, **agent_options)` gives a function that submits to one thread."""

    def chat(server, **options):
        client = local(Agent("a", model=server.claude(), **options))
        return lambda prompt: client.submit("a", prompt, thread="t")

    return chat


@pytest.mark.parametrize(("item", "told"), REFUSED.values(), ids=REFUSED)
def test_a_prompt_with_a_bad_file_fails_unsent_and_its_thread_goes_on(chat, api, item, told):
    server = api(ScriptedModel(default="Fine."))
    say = chat(server)

    with pytest.raises(RunFailed, match=told) as failure:
        say(["Read it.", item]).result(60)
    assert (failure.value.code, server.requests) == ("model_rejected", [])

    assert (second := say("Never mind.")).result(60) == (third := say("Hello?")).result(60) == "Fine."
    assert told in server.requests[0]["messages"][0]["content"][1]["text"]
    assert [len(events_of(run, "problem_reported")) for run in (second, third)] == [1, 0]
    assert begins_with(server.requests[1], server.requests[0])
    assert count(server.requests[1], "thinking") == 1
    assert item in third.history()[0].parts


def test_retrying_the_run_does_not_answer_without_the_file(chat, api):
    run = chat(api(ScriptedModel(default="Fine.")))(["Read it.", REFUSED["docx"][0]])
    failure_of(run)

    run.retry()

    with pytest.raises(RunFailed, match="Export it"):
        run.result(60)


def test_the_model_is_told_of_a_bad_file_in_a_result_and_gets_the_good_one(chat, api):
    def logos() -> list[str | Image]:
        return ["Two logos.", REFUSED["svg"][0], unchecked_image(png())]

    server = api(ScriptedModel(call("logos")).on_containing("Convert it", "One is an SVG."))

    assert chat(server, tools=[logos])("Go.").result(60) == "One is an SVG."
    assert count(server.requests[1], "image") == 1


def test_the_media_of_an_error_result_follow_it(chat, api):
    def browse(ctx: Context, text: str) -> str:
        (asked,) = ctx.llm.call(text).tool_calls
        shot = unchecked_image(png())
        failed = ToolResult(call_id=asked.id, name="click", text="No button.", media=[shot], is_error=True)
        return ctx.llm.call(Message.tool([failed])).text

    server = api(ScriptedModel(call("click")).on("No button.", "I see why."))

    assert chat(server, strategy=browse)("Go.").result(60) == "I see why."
    assert [block["type"] for block in server.requests[1]["messages"][-1]["content"]] == ["tool_result", "image"]


@pytest.mark.parametrize(
    "refusal",
    [
        gone("messages.2.content.0.content.1"),
        Fault(400, message="messages.2.content.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
    ],
    ids=["paths", "message"],
)
def test_what_only_the_api_can_refuse_is_left_out_and_never_sent_again(chat, api, refusal):
    def photos() -> list[Image]:
        return [unchecked_image(png()), LINK]

    server = api(ScriptedModel(call("photos"), refusal, default="Fine."))
    say = chat(server, tools=[photos])

    assert say("Go.").result(60) == say("More.").result(60) == "Fine."
    assert [count(request, "image") for request in server.requests] == [0, 2, 1, 1]
    assert begins_with(server.requests[3], server.requests[2])
    assert count(server.requests[3], "thinking") == 2


def test_a_link_that_the_api_cannot_fetch_fails_its_own_run_alone_and_may_be_sent_anew(chat, api):
    server = api(ScriptedModel(*[gone("messages.0.content.1")] * 2, default="Fine."))
    say = chat(server)

    with pytest.raises(RunFailed, match="could not be downloaded"):
        say(["Look.", LINK]).result(60)

    assert say("Never mind.").result(60) == say(["It is back.", LINK]).result(60) == "Fine."
    assert [count(request, "image") for request in server.requests] == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("item", "refusal"),
    [
        (LINK, gone("messages.0.content.1")),
        (Document(file_id="file_1"), Fault(404, message="File not found: file_1")),
        (Document(file_id="file_1"), Fault(400, error_code="file_expired", message="It has expired.")),
    ],
)
def test_a_file_that_goes_bad_after_it_was_answered_is_left_out(chat, api, item, refusal):
    server = api(ScriptedModel("Seen.", refusal, "Fine."))
    say = chat(server)

    assert [say(prompt).result(60) for prompt in (["Look.", item], "And?")] == ["Seen.", "Fine."]
    assert count(server.requests[-1], item.type) == 0


def test_a_refusal_with_no_path_blames_the_files_of_its_kind_that_were_never_taken(chat, api):
    refusal = Fault(400, message="Could not process image")
    server = api(ScriptedModel("Seen.", refusal, refusal, "Fine."))
    say = chat(server)
    say(["One.", unchecked_image(png())]).result(60)
    failure_of(say(["Two.", unchecked_image(png(2, 2)), unchecked_document(PDF, "application/pdf")]))

    assert say("Never mind.").result(60) == "Fine."
    assert [count(server.requests[-1], kind) for kind in ("image", "document")] == [1, 1]


@pytest.mark.parametrize("path", ["messages.0.content.0", "messages.9.content.0", "nonsense"])
def test_a_refusal_that_blames_no_file_fails_at_once(chat, api, path):
    server = api(ScriptedModel(default=gone(path)))

    with pytest.raises(RunFailed, match="could not be downloaded"):
        chat(server)("Go.").result(60)
    assert len(server.requests) == 1


def test_thinking_that_the_api_no_longer_accepts_is_left_out(chat, api):
    refusal = Fault(400, message="messages.1.content.0: Invalid `signature` in `thinking` block")
    server = api(ScriptedModel("1", "2", refusal, "3", "4"))
    say = chat(server)

    assert [say("Go.").result(60) for _ in range(4)] == ["1", "2", "3", "4"]
    assert [count(request, "thinking") for request in server.requests] == [0, 1, 2, 0, 1]


@pytest.mark.parametrize("reason", ["end_turn", "pause_turn"])
def test_a_reply_of_thinking_alone_does_not_end_the_thread(chat, api, reason):
    server = api(ScriptedModel(Reply(message=Message.assistant(), stop_reason=reason), default="Fine."))
    say = chat(server)
    say("Think.").result(60)

    assert say("Hello?").result(60) == "Fine."


def test_thinking_at_the_end_of_a_reply_is_left_out_and_that_before_it_stays(chat, api):
    parts = [*Message.assistant("Hm.").parts, ProviderBlock(block={"type": "redacted_thinking", "data": "x"})]
    server = api(ScriptedModel(Reply(message=Message(role="assistant", parts=parts)), "Fine."))
    say = chat(server)

    assert [say("Go.").result(60) for _ in range(2)] == ["Hm.", "Fine."]
    assert [block["type"] for block in server.requests[1]["messages"][1]["content"]] == ["thinking", "text"]


def test_past_twenty_large_images_the_oldest_go_several_at_a_time(chat, api):
    def screenshots() -> list[Image]:
        return [unchecked_image(png(2001, 1))] * 5

    server = api(ScriptedModel(*[call("screenshots")] * 7, "Done."))

    assert chat(server, tools=[screenshots])("Go.").result(60) == "Done."
    assert [count(request, "image") for request in server.requests] == [0, 5, 10, 15, 20, 10, 15, 20]
    assert begins_with(server.requests[7], server.requests[5])


def test_one_old_large_image_goes_rather_than_many_small_ones(chat, api):
    server = api(ScriptedModel(default="Fine."))
    say = chat(server)
    say([unchecked_image(png(2001, 1))]).result(60)

    assert say([unchecked_image(png())] * 25).result(60) == "Fine."
    assert count(server.requests[-1], "image") == 25


def test_past_32_mb_the_oldest_files_go(chat, api, monkeypatch):
    # The limit and the files are a hundredth of their real sizes.
    assert media.REQUEST_BYTES == 32_000_000
    monkeypatch.setattr(media, "REQUEST_BYTES", 320_000)

    def scan() -> Document:
        return unchecked_document(PDF + bytes(50_000), "application/pdf")

    server = api(ScriptedModel(*[call("scan")] * 6, "Done."))

    assert chat(server, tools=[scan])("Go.").result(120) == "Done."
    assert max(len(json.dumps(request)) for request in server.requests) < media.REQUEST_BYTES
    assert [count(request, "document") for request in server.requests] == [0, 1, 2, 3, 4, 3, 4]
    assert "32 MB" in server.requests[-1]["messages"][2]["content"][0]["content"][0]["text"]


def test_a_gateways_lower_size_limit_sheds_old_files_too(chat, api):
    server = api(ScriptedModel("Seen.", Fault(413), "Fine."))
    say = chat(server)
    say([unchecked_image(png(padding=50_000))]).result(60)

    assert say("And?").result(60) == "Fine."
    assert count(server.requests[-1], "image") == 0


@pytest.mark.parametrize(
    "huge", ["word " * 5000, ["Read it.", unchecked_document(b"word " * 5000)]], ids=["text", "file"]
)
def test_a_prompt_past_the_context_fails_its_own_run_alone(chat, huge):
    with MessagesServer(ScriptedModel(default="Fine."), context_tokens=2000) as server:
        say = chat(server)
        say("Remember 42.").result(60)

        with pytest.raises(RunFailed, match="prompt is too long"):
            say(huge).result(60)

        assert say("Never mind.").result(60) == say("Hello?").result(60) == "Fine."
    assert len(server.refusals) == 2
    assert server.requests[-1]["messages"][0]["content"][0]["text"] == "Remember 42."


def test_results_past_the_context_fail_their_own_run_alone_also_when_it_is_retried(chat):
    def read() -> str:
        return "line\n" * 1000

    with MessagesServer(ScriptedModel([call("read")] * 3, default="Fine."), context_tokens=2000) as server:
        say = chat(server, tools=[read], strategy=single_run(ToolCalls.PARALLEL))
        failure_of(first := say("Read."))
        first.retry()

        with pytest.raises(RunFailed, match="prompt is too long"):
            first.result(60)
        assert say("Never mind.").result(60) == "Fine."


def test_what_was_left_out_does_not_count_towards_compression(chat):
    with MessagesServer(ScriptedModel(default="Fine."), context_tokens=2000) as server:
        say = chat(server)
        failure_of(say("word " * 5000))
        (run := say("Never mind.")).result(60)

    assert nodes.estimate_tokens(run.history()) < 200


def test_a_message_that_the_model_refuses_to_answer_fails_its_own_run_alone(chat, api):
    def answer(request):
        refuses = any(message.text.count("Forbidden") for message in request.messages)
        return Reply(message=Message.assistant("I can"), stop_reason="refusal") if refuses else "Fine."

    server = api(ScriptedModel(default=answer))
    say = chat(server)

    assert [failure_of(say("Forbidden.")).code for _ in range(2)] == ["model_refused"] * 2
    assert len(server.requests) == 3
    assert list((run := say("Never mind.")).text(60))[-1] == say("Hello?").result(60) == "Fine."
    assert (len(server.requests), run.info().model_calls, len(events_of(run, "text_discarded"))) == (6, 2, 1)
