import pytest

from agentq.testing import ScriptedModel, call
from tests.strategies.planners.parts import results_of
from tests.support.waiting import PATIENCE
from workers.researcher import Library, list_documents, read, researcher, search

UNSURE = {"note": "Read on.", "confidence": 0.3}
SURE = {"note": "Found it.", "confidence": 0.95}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "documents/policies").mkdir(parents=True)
    (tmp_path / "documents/policies/returns.md").write_text("# Returns\nGoods may be returned within 30 days.\n")
    return tmp_path / "documents"


@pytest.fixture
def research(agentq_client, api, folder):
    def ask(*script, folder=folder):
        agent = researcher.replace(dependencies={Library: Library(folder)}, model=api(ScriptedModel(*script)).claude())
        run = agentq_client(agent, enter_twice=True).submit("researcher", "How long do I have to return goods?")
        return run.result(PATIENCE), results_of(run)

    return ask


def test_it_searches_reads_and_answers_once_it_is_sure(research):
    state, results = research(
        *[[call(list_documents), call(search, words="DAYS goods")], UNSURE],
        *[call(read, name="policies/returns.md"), SURE],
        lambda request: "It may still call tools." if request.allow_tools else "30 days (policies/returns.md:2).",
    )

    assert (state["answer"], state["rounds"]) == ("30 days (policies/returns.md:2).", 2)
    assert [result.text for result in results] == [
        '["policies/returns.md"]',
        "policies/returns.md:2: Goods may be returned within 30 days.",
        "1: # Returns\n2: Goods may be returned within 30 days.",
    ]


def test_its_tools_reach_nothing_outside_the_folder_and_nothing_hidden(research, folder):
    outside = folder.parent / "private.txt"
    for path in (outside, folder / ".env", folder / ".draft.md"):
        path.write_text("private")
    (folder / "link.txt").symlink_to(outside)
    (folder / "env.txt").symlink_to(folder / ".env")
    (folder / "loop.txt").symlink_to(folder / "loop.txt")
    (folder / "up").symlink_to(folder.parent)
    names = ["../private.txt", str(outside), "link.txt", "env.txt", "up/private.txt", ".draft.md", "policies", "\0"]

    _, (found, listed, *reads) = research(
        [call(search, words="private"), call(list_documents), *(call(read, name=name) for name in names)], SURE, "No."
    )

    assert (found.text[:15], listed.text) == ("No line matches", '["policies/returns.md"]')
    assert [result.text[:20] for result in reads] == ["There is no document"] * len(names)


def test_a_long_document_is_read_a_part_at_a_time(research, folder):
    (folder / "long.txt").write_bytes(b"\xff\n" * 150)

    _, (first, second) = research([call(read, name="long.txt"), call(read, name="long.txt", line=101)], SURE, "Noise.")

    assert first.text.endswith("100: \ufffd\n[50 more. Read on from line 101.]")
    assert (second.text[:4], second.text[-6:]) == ("101:", "150: \ufffd")


def test_a_missing_folder_is_reported_with_its_fix(research, folder):
    _, (result,) = research(call(list_documents), SURE, "No documents.", folder=folder / "missing")

    assert result.is_error and "RESEARCH_FOLDER" in result.text
