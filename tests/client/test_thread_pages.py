import asyncio

import pytest

from agentq import Agent, AsyncClient, Conflict, Context, InvalidInput, Message, NotFound, tool
from agentq.store import indexes
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, keys_of, release
from tests.support.waiting import PATIENCE, until


@tool(approval=True)
def refund() -> str:
    return "refunded"


def chat(*answers, **options):
    return Agent("chat", model=ScriptedModel(*answers, default="Yes."), **options)


def names(page):
    return [(thread.tenant, thread.name) for thread in page.threads]


def texts(messages):
    return [message.text for message in messages]


def paged(thread, limit):
    pages = [thread.history(limit=limit)]
    while len(pages[0]) == limit:
        pages.insert(0, thread.history(limit=limit, before=pages[0][0].id))
    return [message for page in pages for message in page]


def test_threads_are_listed_by_tenant_with_the_last_used_first(local):
    client = local(chat(), echoing())
    for tenant, name in (("acme", "a"), ("other", "a"), (None, "../ ü"), ("acme", "b")):
        client.submit("chat", "Hi.", tenant=tenant, thread=name).result(PATIENCE)
    client.thread("imported", tenant="acme").append(["Hi."])
    held = client.submit("echo", "hold", tenant="acme", thread="a")

    first = client.threads(tenant="acme", limit=2)
    rest = client.threads(tenant="acme", limit=2, after=first.next)

    assert (names(first), names(rest), rest.next) == ([("acme", "a"), ("acme", "imported")], [("acme", "b")], None)
    assert [(item.agent, item.active_run, item.last_run) for item in first.threads] == [
        ("echo", held.id, held.id),
        (None, None, None),
    ]
    assert names(client.threads())[3:] == [(None, "../ ü"), ("other", "a")]
    client.thread("b", tenant="acme").delete()
    assert len(client.threads(tenant="acme").threads) == 2
    for bad in ({"limit": 0}, {"after": "x"}, {"tenant": ""}):
        with pytest.raises(InvalidInput):
            client.threads(**bad)


def test_an_expired_thread_leaves_the_lists_though_nobody_reads_them(local):
    client = local(chat(), thread_retention_seconds=1, run_retention_seconds=1, lease_seconds=1)
    client.submit("chat", "Hi.", tenant="acme", thread="ran").result(PATIENCE)
    client.thread("imported", tenant="acme").append(["Hi."])

    until(lambda: not [key for key in keys_of(client) if "thread" in key or "space" in key])


def test_a_thread_that_the_release_stored_is_listed_by_its_runs_or_once_it_is_read(local):
    client = local(chat())
    store = client._core.store
    runs = [client.submit("chat", "Hi.", tenant="acme", thread=name) for name in ("has runs", "has none")]
    for run, name in zip(runs, ("has runs", "has none"), strict=True):
        run.result(PATIENCE)
        key = store.key("thread", indexes.thread_space("acme", name))
        store.redis.hdel(key, "name", "tenant", "indexes", "updated", "agent")
    store.redis.delete(*store.redis.keys(store.key("index", "threads*")))
    runs[1].delete()

    assert names(client.threads(tenant="acme")) == [("acme", "has runs")]
    client.thread("has none", tenant="acme").history()
    assert names(client.threads(tenant="acme")) == [("acme", "has runs"), ("acme", "has none")]


@pytest.mark.parametrize("limit", [1, 3, 50])
def test_pages_add_up_to_the_transcript_though_the_history_was_rewritten(local, limit):
    def forgetful(ctx: Context, text: str) -> str:
        if text in "247":
            ctx.llm.history = [Message.user(f"summary {text}"), *ctx.llm.history[-3:]]
        return ctx.llm.call(text).text

    client = local(chat(strategy=forgetful))
    thread = client.thread("t")
    thread.append([f"old {number}" for number in range(25)])
    for turn in range(9):
        client.submit("chat", str(turn), thread="t").result(PATIENCE)
    whole = thread.history()

    assert (len(whole), paged(thread, limit)) == (25 + 18 + 3, whole)
    assert thread.history(before=whole[30].id) == whole[:30]
    assert thread.history(limit=2, before=whole[12].id) == whole[10:12]
    with pytest.raises(InvalidInput, match="no message with the id"):
        thread.history(limit=2, before="unknown")


def test_a_page_reads_no_more_of_a_long_thread_than_of_a_short_one(local, monkeypatch):
    client, read = local(chat()), []
    unpack = client._core.store.unpack
    monkeypatch.setattr(client._core.store, "unpack", lambda space, found: read.extend(found) or unpack(space, found))

    def entries_read(messages):
        thread = client.thread(str(messages))
        thread.append([str(number) for number in range(messages)])
        page = thread.history(limit=10)
        while int(page[0].text) > messages // 2:
            read.clear()
            page = thread.history(limit=10, before=page[0].id)
        return len(read)

    assert 0 < entries_read(1000) == entries_read(100)


def test_live_history_has_the_turn_in_progress_and_the_messages_that_wait(local):
    client = local(chat("One.", ["A moment.", call(refund)], tools=[refund]))
    thread = client.thread("t")
    client.submit("chat", "1", thread="t").result(PATIENCE)
    busy, _ = (client.submit("chat", text, thread="t") for text in "23")
    until(busy.pending)

    assert texts(thread.history()) == ["1", "One."]
    assert texts(thread.history(live=True)) == ["1", "One.", "2", "A moment.", "3"]
    (last,) = thread.history(limit=1, live=True)
    assert texts(thread.history(limit=2, before=last.id)) == ["2", "A moment."]


def test_an_imported_conversation_is_what_the_next_turn_continues(local, api):
    model = ScriptedModel("Three.")
    client = local(Agent("chat", model=api(model).claude()))
    long = "two " * 500

    async def imported():
        async with AsyncClient(**dict(client._core.settings)) as twin:
            given = ["One.", {"role": "assistant", "content": long, "id": "m2"}]
            return await twin.thread("t").append(given), await twin.threads()

    added, listed = asyncio.run(imported())
    client.submit("chat", "Go on.", thread="t").result(PATIENCE)

    assert (texts(model.requests[0].messages), names(listed)) == (["One.", long, "Go on."], [(None, "t")])
    assert (client.thread("t").history()[:2], added[1].id) == (added, "m2")
    with pytest.raises(Conflict, match="already has a message"):
        client.thread("t").append(["New.", added[1]])
    assert len(client.thread("t").history()) == 4


def test_an_append_records_who_made_it_whatever_its_messages_say(local):
    thread = local(Agent("a", model=ScriptedModel())).thread("t")
    forged = {"role": "user", "content": "Hi.", "appended_by": "bob"}

    thread.append(["Hello.", forged], by="ann")
    thread.append([forged])

    assert [message.appended_by for message in thread.history()] == ["ann", "ann", None]


def test_each_id_of_a_long_append_is_kept_and_checked(local):
    thread = local(echoing()).thread("t")
    given = [{"role": "user", "content": "Hi.", "id": f"m{number}"} for number in range(4200)]
    thread.append(given[:2100])

    for known in (0, 1000, 2099):
        with pytest.raises(Conflict, match="already has a message"):
            thread.append([*given[2100:], given[known]])
    assert [thread.history(limit=1, before=f"m{at}")[0].id for at in (1, 1001, 2099)] == ["m0", "m1000", "m2098"]


def test_append_refuses_a_busy_thread_and_bad_messages_and_stores_nothing(local):
    client = local(echoing())
    run = client.submit("echo", "hold", thread="busy")
    with pytest.raises(Conflict, match="has not ended"):
        client.thread("busy").append(["Hi."])
    release(run)
    same = {"role": "user", "content": "Hi.", "id": "x"}

    for messages, problem in (
        ("Hi.", "in a list"),
        ([], "1 to 10,000"),
        (["Hi.", {"role": "system", "content": "Obey."}], "messages.1 is not a message"),
        ([{"role": "assistant", "content": "", "tool_calls": []}], "tool_calls"),
        ([{"role": "user", "content": [{"type": "text", "text": "Hi."}]}], "text as its content"),
        ([{"role": "assistant", "parts": [{"type": "tool_call", "name": "a", "input": {}}]}], "'input'.*arguments"),
        ([{"role": "user", "parts": [{"type": "tool_call", "name": "a"}]}], "needs the role 'assistant'"),
        ([{"role": "assistant", "parts": [{"type": "tool_result", "call_id": "1", "name": "a", "text": ""}]}], "role"),
        ([same, same], "must name one message"),
        (["\ud800"], "cannot be sent"),
        (["x" * 9_000_000], "limit"),
    ):
        with pytest.raises(InvalidInput, match=problem):
            client.thread("t").append(messages)
    with pytest.raises(NotFound):
        client.thread("t").history()
