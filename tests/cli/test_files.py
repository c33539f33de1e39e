"""`--upload`, `--attach`, `agentq files`, and the doctor's look at `files_url`."""

from pathlib import Path

import pytest

from agentq import Agent, Context
from agentq.testing import ScriptedModel
from tests.llm.files import PDF, png

AGENT = """
from agentq import Agent, Context

def shout(ctx: Context, name: str) -> list[str]:
    ctx.files.write("out/loud.txt", ctx.files.read(name).upper())
    return ctx.files.list()

agent = Agent("a", strategy=shout)
"""


def listing(ctx: Context, input: str) -> list[str]:
    return ctx.files.list()


@pytest.fixture
def client(host, monkeypatch):
    client = host(Agent("a", strategy=listing), Agent("chat", model=ScriptedModel(default="Seen.")))
    monkeypatch.setenv("AGENTQ_FILES_URL", client._core.settings.files_url)
    return client


def test_files_and_folders_are_uploaded_listed_printed_and_saved(agentq, client):
    Path("in/sub").mkdir(parents=True)
    for name in ("in/sub/a.txt", "in/.env", "x=y.txt"):
        Path(name).write_text(name)

    run = agentq("submit", "a", "go", "--upload", "in", "--upload", "x=y.txt", "--upload", "b=x=y.txt").out.strip()

    assert client.get(run).result(30) == ["b", "in/sub/a.txt", "x=y.txt"]
    assert agentq("files", run).out.splitlines()[2].split() == ["in/sub/a.txt", "12", "text/plain"]
    assert agentq("files", run, "b").out == "x=y.txt"
    assert [file["name"] for file in agentq("files", run, "b", "--json").json] == ["b"]
    assert [agentq("files", run, "--download", "out").code for _ in range(2)] == [0, 0]
    assert Path("out/in/sub/a.txt").read_text() == "in/sub/a.txt"
    assert [agentq("files", run, "none", *more).code for more in ([], ["--download", "out"])] == [4, 4]
    assert "no file or folder 'none'" in agentq("submit", "a", "go", "--upload", "none").err


def test_saving_replaces_nothing_and_follows_no_link_out(agentq, client, tmp_path):
    run = client.submit("a", "", files={"agent.py": b"new", "link/x": b"x"}).id
    for folder in ("mine", "linked", "elsewhere"):
        Path(folder).mkdir()
    Path("mine/agent.py").write_text("mine")
    Path("linked/link").symlink_to(tmp_path / "elsewhere")

    assert [agentq("files", run, "--download", folder).code for folder in ("mine", "linked")] == [5, 5]
    assert (Path("mine/agent.py").read_text(), list(Path("elsewhere").iterdir())) == ("mine", [])


def test_an_attachment_joins_the_prompt_as_what_its_bytes_are(agentq, client):
    Path("scan.pdf").write_bytes(png())
    Path("lease").write_bytes(PDF)

    run = client.get(agentq("submit", "chat", "Compare.", "--attach", "scan.pdf", "--attach", "lease").out.strip())

    assert run.result(30) == "Seen."
    assert [part.type for part in run.history()[0].parts] == ["image", "document", "text"]


def test_a_local_run_saves_what_it_wrote_or_says_that_it_could(agentq):
    Path("agent.py").write_text(AGENT)
    Path("a.txt").write_text("quiet")

    assert "wrote 1 file. --download" in agentq("run", "agent.py", "a.txt ", "--upload", "a.txt =a.txt").err
    assert agentq("run", "agent.py", "in", "--upload", "in=a.txt", "--download", "saved").code == 0
    assert {str(path): path.read_text() for path in Path("saved").rglob("*.*")} == {"saved/out/loud.txt": "QUIET"}


def test_the_doctor_tries_files_url_and_notices_one_that_the_others_do_not_use(agentq, client, monkeypatch, tmp_path):
    def finding(url):
        monkeypatch.setenv("AGENTQ_FILES_URL", str(url))
        report = agentq("doctor", "--json").json
        (found,) = [item for item in report if item["name"] == "files"]
        return found["level"], f"{found['detail']} {found['fix']}"

    (tmp_path / "file").touch()
    client.submit("a", "", files={"a": b"a"}).result(30)
    cases = {
        client._core.settings.files_url: ("ok", "A run's file is there too"),
        tmp_path / "other": ("error", "the same files_url"),
        tmp_path / "file": ("error", "Not a directory"),
        "nonsense://bucket": ("error", "Give a folder, or an s3://"),
        "": ("error", "it is not set here"),
    }

    for url, (level, words) in cases.items():
        found = finding(url)
        assert (found[0], words in found[1]) == (level, True), found
    assert list((tmp_path / "other").glob("*/*")) == []
