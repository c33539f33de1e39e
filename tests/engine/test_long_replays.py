import itertools

import pytest

from agentq import Agent, Context, Message, RunFailed
from agentq.engine import calls
from agentq.store import histories
from agentq.store.requests import StoredRequest
from agentq.store.steps import Committer
from agentq.testing import ScriptedModel

ROUNDS = 15


def chatting(ctx: Context, _: str) -> int:
    for number in range(ROUNDS):
        ctx.llm.call(f"Question {number}")
        ctx.sleep(0)
    return ROUNDS


def test_a_replay_builds_no_request_and_does_not_send_its_history_again(start, monkeypatch):
    built, sent = [], []
    well_formed, pack = calls.well_formed, Committer.pack
    monkeypatch.setattr(calls, "well_formed", lambda history: built.append(1) or well_formed(history))
    monkeypatch.setattr(Committer, "pack", lambda self, progress: sent.extend(progress.history) or pack(self, progress))

    run = start(chatting, "go", model=ScriptedModel(default="Yes."))

    assert run.result(60) == ROUNDS
    assert [message.text for message in run.history()] == [t for n in range(ROUNDS) for t in (f"Question {n}", "Yes.")]
    assert len(built) == ROUNDS
    assert len(sent) < 4 * ROUNDS


def test_an_export_puts_only_the_first_request_of_a_conversation_together_whole(start, monkeypatch):
    def talk(ctx: Context, texts: str) -> list[str]:
        return [ctx.llm.call(text).text for text in texts]

    run = start(talk, "abc", model=ScriptedModel(default="Yes."))
    run.result(60)
    rebuilt, rebuild = [], StoredRequest.rebuild
    monkeypatch.setattr(StoredRequest, "rebuild", lambda self: rebuilt.append(self) or rebuild(self))

    exported = run.export()["record"]["model_calls"]

    assert [(call["kept"], len(call["changes"]["messages"])) for call in exported] == [(0, 1), (1, 2), (3, 2)]
    assert len(rebuilt) == 1


def test_a_worker_reads_only_the_newest_entries_of_a_long_history_that_it_has_read_before(local, monkeypatch):
    def reading(ctx: Context, keep: int) -> list[str]:
        ctx.llm.history = ctx.history[-keep:]
        return [message.text for message in ctx.history]

    client = local(Agent("a", strategy=reading, model=ScriptedModel()))
    thread, said = client.thread("t"), [f"{number:600}" for number in range(1400)]
    thread.append(said[:1000])
    assert client.submit("a", 2000, thread="t").result(30) == said[:1000]
    read, page = [], histories.page
    monkeypatch.setattr(
        histories, "page", lambda *given, **named: read.extend((got := page(*given, **named))[0]) or got
    )

    thread.append(said[1000:1010])
    assert client.submit("a", 2000, thread="t").result(30) == said[:1010]
    assert len(read) < 50  # Of 101, each with ten messages.

    thread.append(said[1010:])
    assert client.submit("a", 2000, thread="t").result(30) == said
    assert client.submit("a", 3, thread="t").result(30) == said[-3:]
    assert client.submit("a", 2000, thread="t").result(30) == said[-3:]


def test_a_history_that_comes_out_otherwise_in_a_replay_is_stored_whole(start):
    entries = itertools.count()

    def varying(ctx: Context, _: str) -> int:
        ctx.llm.append(Message.user(f"Entry {next(entries)}"))
        return chatting(ctx, "")

    run = start(varying, "go", model=ScriptedModel(default="Yes."))

    assert run.result(60) == ROUNDS
    history = run.history()
    assert (history[0].text, len(history)) == (f"Entry {ROUNDS}", 2 * ROUNDS + 1)


def test_a_mismatch_is_found_deep_in_a_long_replay(start):
    entries = itertools.count()

    def straying(ctx: Context, _: str) -> int:
        strays = next(entries) == ROUNDS - 1
        for number in range(ROUNDS):
            ctx.llm.call("Another" if strays and number == 10 else f"Question {number}")
            ctx.sleep(0)
        return ROUNDS

    with pytest.raises(RunFailed, match="context call 21"):
        start(straying, "go", model=ScriptedModel(default="Yes.")).result(60)
