"""Files that the model is given by reference, and long results that it reads on. The model is scripted."""

import base64
import re

import pytest

from agentq import Agent, Context, Document, Image, InvalidInput, RunFailed, ToolContext, tool
from agentq.core import limits
from agentq.testing import ScriptedModel, call
from tests.llm.files import BMP, PDF, png
from tests.support.files import in_redis

LOG = "".join(f"line {number}: all is well\n" for number in range(500)).replace("250: all is well", "250: DISK FULL")


def sent(request):
    """The bytes of each image and document in a request."""
    parts = [part for message in request.messages for part in message.parts]
    parts = [item for part in parts for item in getattr(part, "media", [part])]
    return [base64.b64decode(part.data) for part in parts if isinstance(part, Image | Document)]


def test_a_reference_reaches_the_api_as_bytes_that_redis_never_holds(local, api):
    server, pdf = api(ScriptedModel("Seen.")), PDF + b"% not-for-redis" * 100
    client = local(Agent("a", model=server.claude()))
    prompt = ["Read these.", Document(file="a.pdf"), Image(file="b"), Document(file="c.csv")]

    run = client.submit("a", prompt, files={"a.pdf": pdf, "b": png(), "c.csv": "né,1".encode("utf-16")})

    assert run.result(30) == "Seen."
    blocks = server.requests[0]["messages"][0]["content"][1:]
    assert [(block["source"]["media_type"], block["source"]["data"]) for block in blocks] == [
        ("application/pdf", base64.b64encode(pdf).decode()),
        ("image/png", base64.b64encode(png()).decode()),
        ("text/plain", "né,1"),
    ]
    assert [(part.file, part.size, part.data) for part in run.history()[0].parts[1:2]] == [("a.pdf", len(pdf), None)]
    assert b"Read these." in (held := in_redis(client))
    assert b"not-for-redis" not in held
    assert base64.b64encode(pdf)[100:200] not in held


def test_a_later_write_does_not_change_what_the_model_has_seen(start):
    def twice(ctx: Context, input: str) -> str:
        for draft in ("first", "second"):
            ctx.files.write("draft.md", draft)
            ctx.llm.call([ctx.files.attach("draft.md")])
        ctx.files.delete("draft.md")
        return ctx.llm.call("Compare them.").text

    start(twice, "", model=(model := ScriptedModel(default="Fine."))).result(30)

    assert sent(model.requests[-1]) == [b"first", b"second"]


def test_each_turn_of_a_thread_keeps_its_own_file_of_one_name(local):
    client = local(Agent("a", model=(model := ScriptedModel(default="Seen."))))

    turns = [
        client.submit("a", [Image(file="image.png")], files={"image.png": png(side)}, thread="t") for side in (1, 2)
    ]
    turns[1].result(30)
    assert [sent(request) for request in model.requests] == [[png(1)], [png(1), png(2)]]

    turns[0].delete()
    assert client.submit("a", "And now?", thread="t").result(30) == "Seen."
    assert sent(model.requests[-1]) == [png(2)]
    assert "no file named 'image.png'" in model.requests[-1].messages[0].text


def test_a_tool_gives_a_file_as_it_was_when_the_tool_ended(start):
    @tool
    def chart(ctx: ToolContext, side: int) -> Image:
        """Draws."""
        ctx.files.write("chart.png", png(side))
        return Image(file="chart.png")

    model = ScriptedModel(call(chart, side=1), call(chart, side=2), "Done.")
    start(None, "Draw.", model=model, tools=[chart]).result(30)

    assert sent(model.requests[-1]) == [png(1), png(2)]


@pytest.mark.parametrize(
    ("data", "words"), [(BMP, "'a' is image/bmp"), (b"", "'a' is empty"), (b"x" * 101, "files of up to 100 bytes")]
)
def test_a_file_that_no_model_takes_fails_the_run_by_its_name(local, monkeypatch, data, words):
    monkeypatch.setattr(limits, "ATTACHED_BYTES", 100)
    client = local(Agent("a", model=(model := ScriptedModel("Seen."))))

    with pytest.raises(RunFailed, match=words):
        client.submit("a", [Document(file="a")], files={"a": data}).result(30)
    assert model.requests == []


def test_a_reference_reaches_no_other_runs_file(local):
    client = local(Agent("a", model=ScriptedModel(default="Seen.")))
    first = client.submit("a", [Document(file="a.txt")], files={"a.txt": b"private"})
    first.result(30)

    with pytest.raises(RunFailed, match=r"no file named 'a\.txt'"):
        client.submit("a", first.history()[0].parts, files={"b.txt": b"other"}).result(30)
    with pytest.raises(InvalidInput, match=r"'a\.txt', which is not among its files"):
        client.submit("a", [Document(file="a.txt")], files={"b.txt": b"other"})


@tool
def read_log(ctx: ToolContext) -> str:
    """Gives the log."""
    return LOG + ctx.secrets.get("key", "")


def reading(**arguments):
    def answer(request):
        name = re.search(r"tool-results/\S+txt", "".join(message.text for message in request.messages))[0]
        return call("read_tool_result", **{"file": name} | arguments)

    return answer


def test_a_long_result_is_kept_whole_and_the_model_reads_on_and_searches(local, api):
    steps = [reading(start=750), reading(search="DISK"), reading(search="fire"), reading(start=len(LOG) - 5)]
    model = ScriptedModel(call(read_log), *steps, reading(file="payroll.csv"), reading(start=10**9), "Done.")
    client = local(Agent("a", model=api(model).claude(), tools=[read_log]), tool_result_characters=1000)

    run = client.submit("a", "Look.", secrets={"key": "a-secret-value"}, files={"payroll.csv": b"private"})

    assert run.result(30) == "Done."
    cut, on, found, absent, end, other, past = [item for message in run.history() for item in message.tool_results]
    assert run.files.read(cut.file).decode() == f"{LOG}***"
    assert "start=750" in cut.note
    assert on.text == f"{LOG[750:1650]}\n[Characters 750 to 1650 of {len(LOG) + 3}. To read on, give start=1650.]"
    assert found.text.startswith("line 250: DISK FULL\n")
    assert absent.text == "That text does not occur from character 0 on."
    assert end.text.endswith("This is the end.]")
    assert (other.is_error, past.is_error, "private" in other.text) == (True, True, False)
    offered = [[spec.name for spec in request.tools] for request in model.requests[:2]]
    assert offered == [["read_log"], ["read_log", "read_tool_result"]]


def test_a_long_result_that_cannot_be_kept_is_cut_and_the_run_goes_on(local, tmp_path):
    (tmp_path / "file").touch()
    agent = Agent("a", model=ScriptedModel(call(read_log), "Done."), tools=[read_log])

    run = local(agent, tool_result_characters=1000, files_url=tmp_path / "file").submit("a", "Look.")

    assert run.result(30) == "Done."
    (result,) = run.history()[2].tool_results
    assert (result.file, result.note, "characters left out" in result.text) == (None, "", True)
    assert ["not kept as a file" in event.message for event in run.events() if event.type == "problem_reported"] == [
        True
    ]
