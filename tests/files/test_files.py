"""Files through `submit`, `ctx.files` and `run.files`, in a folder."""

import asyncio
import io
import threading
import zipfile
from pathlib import Path

import pytest

from agentq import (
    Agent,
    AsyncClient,
    Client,
    ConfigError,
    Conflict,
    Context,
    Graph,
    InvalidInput,
    NotFound,
    RunFailed,
    ToolContext,
    tool,
)
from agentq.core import limits
from agentq.settings import Settings
from agentq.store import schema
from agentq.testing import ScriptedModel, call, local_client, next_pending
from tests.support.files import stored
from tests.support.waiting import until


def shout(ctx: Context, name: str) -> list[str]:
    ctx.files.write(f"loud/{name}", ctx.files.read(name).upper())
    return ctx.files.list()


@pytest.fixture
def client(local):
    return local(Agent("a", strategy=shout))


def test_a_run_reads_what_it_was_given_and_its_caller_reads_what_it_wrote(client, tmp_path):
    (tmp_path / "b").write_bytes(b"from a path")
    given = {"a.txt": b"bytes", "b.txt": tmp_path / "b", "c[1]*.bin": io.BytesIO(b"\0\xff"), "empty": b""}

    run = client.submit("a", "b.txt", files=given)

    assert run.result(30) == ["a.txt", "b.txt", "c[1]*.bin", "empty", "loud/b.txt"]
    assert [run.files.read(name) for name in run.result()] == [b"bytes", b"from a path", b"\0\xff", b"", b"FROM A PATH"]
    assert [file["name"] for file in run.export()["files"]] == run.result()
    assert run.files.list("c[1]*") == ["c[1]*.bin"]
    assert [(file.name, file.size, file.media_type) for file in run.files.details("a")] == [("a.txt", 5, "text/plain")]
    with pytest.raises(FileNotFoundError, match="no file named 'loud/a"):
        run.files.read("loud/a.txt")


def test_an_open_file_serves_a_library_that_seeks(local):
    def unzip(ctx: Context, name: str) -> str:
        with ctx.files.open(name) as file, zipfile.ZipFile(file) as archive:
            return archive.read("last").decode()

    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("first", bytes(3_000_000))
        archive.writestr("last", "found")

    assert Agent("a", strategy=unzip).invoke("a.zip", files={"a.zip": packed.getvalue()}) == "found"


def test_tools_and_child_runs_share_one_set_of_files(start):
    async def helping(ctx: Context, input: str) -> str:
        await ctx.files.awrite(input, await ctx.files.aread("from-tool") + b" and child")
        return "Done."

    @tool
    async def save(ctx: ToolContext) -> list[str]:
        """Saves."""
        await ctx.files.awrite("from-tool", "tool")
        return await ctx.files.alist()

    helper = Agent("helper", strategy=helping).as_tool()
    model = ScriptedModel(call(save), [call(helper, input="x"), call(helper, input="y")], "Done.")
    run = start(None, "Go.", model=model, tools=[save, helper])

    assert run.result(30) == "Done."
    assert {name: run.files.read(name) for name in run.files.list()} == {
        "from-tool": b"tool",
        "x": b"tool and child",
        "y": b"tool and child",
    }


def test_a_tool_that_waited_for_a_child_does_not_write_over_its_work(local):
    def edit(ctx: Context, name: str) -> None:
        ctx.files.write(name, ctx.files.read(name).upper())

    editor = Agent("editor", strategy=edit)

    @tool
    def draft(ctx: ToolContext) -> str:
        """Drafts."""
        ctx.files.write("draft", "text")
        ctx.run(editor, "draft")
        ctx.files.write("final", ctx.files.read("draft"))
        return "Done."

    run = local(Agent("a", model=ScriptedModel(call(draft), "Done."), tools=[draft]), editor).submit("a", "Go.")

    assert (run.result(30), run.files.read("final")) == ("Done.", b"TEXT")


def test_a_node_that_is_entered_again_reads_what_it_read_and_repeats_no_write():
    seen = []

    def count(ctx: Context, input: str) -> str:
        seen.append((ctx.files.read("n"), ctx.files.list(), ctx.files.exists("gone")))
        ctx.files.write("n", seen[-1][0] + b"+")
        ctx.files.write("new", b"new")
        ctx.files.delete("gone")
        ctx.once("inside", lambda: ctx.files.write("once", b"once"))
        return input

    with local_client(Agent("a", strategy=count), enter_twice=True) as client:
        run = client.submit("a", "", files={"n": b"1", "gone": b"gone"})
        run.result(30)

        assert seen == [(b"1", ["gone", "n"], True)] * 2
        assert (run.files.read("n"), run.files.list()) == (b"1+", ["n", "new", "once"])
        assert stored(client) == [b"1", b"1+", b"gone", b"new", b"once"]


def test_a_retry_after_a_fix_replaces_the_nodes_own_files_but_not_a_later_steps(start):
    text = ["broken"]

    @tool
    def edit(ctx: ToolContext) -> None:
        """Edits."""
        ctx.files.write("edited", "by the tool")

    def report(ctx: Context, input: str) -> str:
        for name, data in [("report", text[0]), ("edited", text[0]), ("log", text[0]), ("log", "last")]:
            ctx.files.write(name, data)
        ctx.environment.execute_tool(call(edit))
        assert text[0] != "broken"
        return input

    run = start(report, "", tools=[edit])
    with pytest.raises(RunFailed):
        run.result(30)
    text[0] = "fixed"
    run.retry()
    run.result(30)

    assert [run.files.read(name) for name in ("report", "edited", "log")] == [b"fixed", b"by the tool", b"last"]


def test_an_attempt_that_timed_out_in_its_upload_does_not_overwrite_the_next_ones(start):
    go_on, ended = threading.Event(), threading.Event()

    class Slow(io.BytesIO):
        def read(self, size):
            assert go_on.wait(30)
            return super().read(size)

    @tool(timeout=1, retries=5)
    def render(ctx: ToolContext) -> None:
        """Renders."""
        if ctx.attempt > 1:
            return ctx.files.write("out", b"new")
        try:
            return ctx.files.write("out", Slow(b"stale"))
        finally:
            ended.set()

    def waiting(ctx: Context, input: str) -> str:
        ctx.environment.execute_tool(call(render))
        return ctx.ask("Done?")

    run = start(waiting, "", tools=[render])
    next_pending(run)
    go_on.set()

    assert ended.wait(30)
    assert run.files.read("out") == b"new"


@pytest.mark.parametrize(
    "name",
    ["", "..", "../x", "a/../../x", "/etc/x", "a//b", "a/", "./a", "a\\b", "C:/x", "a\0", "a\n", "\u202egpj.exe",
     "\ud800", "é" * 128, "a/" * 300 + "a", 7],
)  # fmt: skip
def test_a_name_that_could_lead_elsewhere_is_refused_before_anything_is_stored(name):
    with Client("redis://127.0.0.1:1") as client, pytest.raises(InvalidInput, match="cannot name a file"):
        client.submit("a", "x", files={name: b"x"})


def test_such_a_name_is_refused_in_a_run_too(start):
    def escape(ctx: Context, name: str) -> None:
        ctx.files.write(name, b"x")

    with pytest.raises(RunFailed, match="cannot name a file"):
        start(escape, "../x").result(30)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"a": "a.pdf"}, r"Write Path\(...\) for a local file, or .encode\(\)"),
        ({"a": Path("missing.pdf")}, "from 'missing.pdf': No such file"),
        ({"a": Path()}, "Is a directory"),
        ({"ok": b"ok", "a": io.StringIO("text")}, "Open it with 'rb'"),
        ({"a": None}, "given as a NoneType"),
        ([Path("a.pdf")], "maps names to bytes or paths"),
        ({"a": b"x" * 11}, "over the limit of 10 bytes"),
        ({"ok": b"ok", "a": io.BytesIO(b"x" * 11)}, "over the limit of 10 bytes"),
    ],
)
def test_files_that_cannot_be_taken_leave_no_run_and_no_bytes(client, monkeypatch, given, words):
    monkeypatch.setattr(limits, "FILE_BYTES", 10)

    with pytest.raises(InvalidInput, match=words):
        client.submit("a", "a", files=given)
    assert (client.runs().runs, stored(client)) == ([], [])


@pytest.mark.parametrize(("counter", "value"), [("versions", schema.FILE_VERSIONS), ("bytes", schema.FOLDER_BYTES)])
def test_a_write_past_the_trees_limit_fails_the_run(start, counter, value):
    def fill(ctx: Context, input: str) -> None:
        ctx.files.write("first", b"x")
        ctx.files.write(ctx.ask("Next?"), b"x")

    run = start(fill, "")
    question = next_pending(run)
    run._store.command("HSET", run._store.key("files", run._record().files), counter, value)
    run.answer(question.id, "second")

    with pytest.raises(RunFailed, match="'second' is past a limit") as failed:
        run.result(30)
    assert (failed.value.code, run.files.list()) == ("too_large", ["first"])


def test_an_idempotency_key_covers_the_files_and_a_repeat_keeps_no_second_copy(client):
    first = client.submit("a", "a", files={"a": b"one"}, idempotency_key="k")
    first.result(30)

    assert client.submit("a", "a", files={"a": b"one"}, idempotency_key="k").id == first.id
    with pytest.raises(Conflict):
        client.submit("a", "a", files={"a": b"two"}, idempotency_key="k")
    assert stored(client) == [b"ONE", b"one"]


def test_a_batchs_items_share_one_copy_and_keep_their_writes_apart(client):
    batch = client.submit_many("a", ["x", "y"], files={"x": b"x", "y": b"y"})

    assert {item.key: item.output for item in batch.results(30)} == {
        "0": ["loud/x", "x", "y"],
        "1": ["loud/y", "x", "y"],
    }
    batch.run("0").delete()
    assert stored(client) == [b"Y", b"x", b"y"]


def test_a_turn_sees_the_files_of_earlier_turns_and_of_no_other_tenant(client):
    first = client.submit("a", "a", files={"a": b"first"}, thread="t")
    second = client.submit("a", "a", files={"a": b"second", "b": b"b"}, thread="t")

    assert client.submit("a", "b", thread="t").result(30) == ["a", "b", "loud/a", "loud/b"]
    assert (first.result(), first.files.read("loud/a")) == (["a", "loud/a"], b"FIRST")
    assert second.files.read("loud/a") == b"SECOND"
    own = {turn["id"]: [file["name"] for file in turn["files"]] for turn in client.thread("t").export()["runs"]}
    assert sorted(own.values()) == [["a", "b", "loud/a"], ["a", "loud/a"], ["loud/b"]]
    with pytest.raises(RunFailed, match="no file named 'a'"):
        client.submit("a", "a", thread="t", tenant="other").result(30)

    client.thread("t").delete()
    assert stored(client) == []


def test_a_fork_has_its_own_copy_of_the_files_as_they_were_at_its_step(local):
    def add(ctx: Context, mark: str) -> str:
        ctx.files.write("log", ctx.files.read("log") + mark.encode())
        return f"{mark}!"

    graph = Graph("g", input=str, output=str)
    graph.start.to(graph.node(add, name="one")).to(graph.node(add, name="two")).to(graph.finish)
    client = local(Agent("a", strategy=graph))
    run = client.submit("a", "a", files={"log": b">"})
    run.result(30)

    fork = run.fork("2", input="b")
    fork.result(30)
    assert run.files.read("log") == b">aa!"
    run.delete()
    assert fork.files.read("log") == b">ab"
    fork.delete()
    assert stored(client) == []


def test_files_go_when_their_owner_expires_and_no_sooner(local):
    def waits(ctx: Context, input: str) -> str:
        return ctx.ask("Go on?")

    agents = Agent("a", strategy=shout), Agent("waits", strategy=waits)
    client = local(*agents, run_retention_seconds=0.3)
    waiting = client.submit("waits", "", files={"a": b"waiting"})
    client.submit("a", "a", files={"a": b"turn"}, thread="t")
    client.submit("a", "a", files={"a": b"run"})
    client.submit_many("a", ["a"], files={"a": b"batch"})

    until(lambda: stored(client) == [b"TURN", b"turn", b"waiting"], "the removal of the ended runs' files")
    waiting.cancel()
    until(lambda: stored(client) == [b"TURN", b"turn"], "the removal of the cancelled run's files")
    assert len(client._core.store.redis.keys(client._core.store.key("files", "*"))) <= 2


def test_a_client_with_no_files_url_lists_and_deletes_but_is_told_why_it_cannot_read(client):
    run = client.submit("a", "a", files={"a": b"a"})
    run.result(30)

    with Client(**dict(client._core.settings) | {"files_url": None}) as bare:
        assert bare.get(run.id).files.list() == ["a", "loud/a"]
        with pytest.raises(ConfigError, match="AGENTQ_FILES_URL"):
            bare.get(run.id).files.read("a")
        bare.get(run.id).delete()
    until(lambda: stored(client) == [], "a worker's removal of the files")


def test_bytes_that_were_changed_or_removed_are_never_given_as_the_file(client):
    run = client.submit("a", "a", files={"a": b"abc"})
    run.result(30)
    for path in Path(client._core.settings.files_url, client._core.settings.namespace).glob("*/*"):
        path.write_bytes(b"abd") if path.read_bytes() == b"abc" else path.unlink()

    with pytest.raises(NotFound, match="not the ones that were written"):
        run.files.read("a")
    with pytest.raises(NotFound, match="the same files_url"):
        run.files.read("loud/a")


def test_the_async_client_has_the_files_too(client):
    async def use():
        async with AsyncClient(**dict(client._core.settings)) as twin:
            run = await twin.submit("a", "a", files={"a": b"a"})
            await run.result(30)
            return await run.files.list("loud"), await run.files.read("loud/a")

    assert asyncio.run(use()) == (["loud/a"], b"A")


def test_files_url_is_a_folder_or_a_bucket_with_no_credentials():
    assert Settings(files_url="files").files_url == str(Path.cwd() / "files")
    assert Settings(files_url="file:///srv/files").files_url == "/srv/files"
    assert Settings(files_url="s3://bucket/agentq/").files_url == "s3://bucket/agentq"
    for url in ("s3://key:hunter2@bucket", "s3://bucket?secret=hunter2", "s3://"):
        with pytest.raises(ConfigError, match="give only a bucket") as refused:
            Settings(files_url=url)
        assert "hunter2" not in str(refused.value)
