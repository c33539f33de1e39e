"""Files through `submit`, `ctx.files` and `run.files`, in a folder."""

import io
from pathlib import Path

import pytest

from agentq import Agent, Conflict, Context, InvalidInput, NotFound, RunFailed, ToolCall, ToolContext, tool
from agentq.core import limits
from agentq.testing import next_pending


def stored(client):
    """The bytes of everything at `files_url`."""
    settings = client._core.settings
    return sorted(path.read_bytes() for path in Path(settings.files_url, settings.namespace).glob("*/*"))


def shout(ctx: Context, name: str) -> list[str]:
    ctx.files.write(f"loud/{name}", ctx.files.read(name).upper())
    return ctx.files.list()


def test_a_run_reads_what_it_was_given_and_its_caller_reads_what_it_wrote(local, tmp_path):
    (tmp_path / "b").write_bytes(b"from a path")
    given = {"a.txt": b"bytes", "b.txt": tmp_path / "b", "c[1]*.bin": io.BytesIO(b"\0\xff"), "empty": b""}

    run = local(Agent("a", strategy=shout)).submit("a", "b.txt", files=given)

    assert run.result(30) == ["a.txt", "b.txt", "c[1]*.bin", "empty", "loud/b.txt"]
    assert [run.files.read(name) for name in run.result()] == [b"bytes", b"from a path", b"\0\xff", b"", b"FROM A PATH"]
    assert run.files.list("c[1]*") == ["c[1]*.bin"]
    assert [(file.name, file.size, file.media_type) for file in run.files.details("a")] == [("a.txt", 5, "text/plain")]
    with run.files.open("a.txt") as file:
        assert file.read(2) == b"by"
    with pytest.raises(FileNotFoundError, match="no file named 'loud/a"):
        run.files.read("loud/a.txt")
