import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from agentq import Agent, AsyncClient, Budget, Context, InvalidInput
from agentq.store import schema
from agentq.testing import ScriptedModel
from tests.support.waiting import until


def _ask(ctx: Context, text: str) -> str:
    return ctx.ask(text, answer=str)


def _nap(ctx: Context, text: str) -> str:
    ctx.sleep(3600)
    return text


def _same(ctx: Context, text: str) -> str:
    return text


def _chatter(ctx: Context, text: str) -> str:
    return ctx.llm.call(text).text + ctx.llm.call(text).text


ASKER = Agent("asker", strategy=_ask)


def _delegate(ctx: Context, text: str) -> list[str]:
    return [item.output for item in ctx.map(ASKER, ["One?", "Two?"])]


@pytest.fixture
def client(local):
    spender = Agent("spender", strategy=_chatter, model=ScriptedModel(default="Hi."))
    agents = {"napper": _nap, "same": _same, "boss": _delegate}
    return local(ASKER, spender, *(Agent(name, strategy=node) for name, node in agents.items()))


def found(client, **filters):
    """Page by page."""
    ids, after = [], None
    while True:
        page = client.runs(**filters, limit=2, after=after)
        ids, after = ids + [run.id for run in page.runs], page.next
        if after is None:
            return ids


def asking(client, agent="asker", count=1, **options):
    run = client.submit(agent, "Well?", **options)
    until(lambda: len(run.pending()) == count, "its questions")
    return run


def wait_indexes(client):
    store = client._core.store
    return store.command("KEYS", store.key("index", "waiting:*"))


def test_the_inbox_has_each_run_that_needs_a_person_until_it_is_answered(client):
    first, second, third = (asking(client, tenant=tenant) for tenant in ("acme", "globex", "acme"))
    labelled = asking(client, metadata={"desk": "eu"})
    client.submit("napper", "Go.", tenant="acme")

    assert found(client, waiting_for="person") == [labelled.id, third.id, second.id, first.id]
    assert found(client, waiting_for="person", tenant="acme") == [third.id, first.id]
    assert found(client, waiting_for="person", metadata={"desk": "eu"}, agent="asker") == [labelled.id]
    assert found(client, waiting_for="person", agent="napper") == []
    assert client.runs(waiting_for="person", limit=4).next is None

    third.answer(third.pending()[0].id, "Yes.")
    second.cancel()
    assert found(client, waiting_for="person") == [labelled.id, first.id]


def test_the_questions_of_child_runs_list_their_top_run_once_until_the_last_is_answered(client):
    boss = asking(client, "boss", 2, tenant="acme")
    one, two = boss.pending()
    assert found(client, waiting_for="person", tenant="acme") == found(client, waiting_for="child_run") == [boss.id]

    boss.answer(one.id, "1")
    assert found(client, waiting_for="person") == [boss.id]

    boss.answer(two.id, "2")
    boss.result(30)
    assert wait_indexes(client) == []


def test_each_kind_of_wait_has_its_own_list_and_leaves_nothing_behind(client):
    waits = {
        "sleep": client.submit("napper", "Go.", tenant="acme"),
        "start_time": client.submit("same", "Go.", start_at=3600),
        "budget": client.submit("spender", "Go.", budget=Budget(tokens=1)),
        "person": asking(client),
    }
    for code, run in waits.items():
        until(lambda code=code, run=run: found(client, waiting_for=code) == [run.id], f"the wait for {code}")

    for run in (waits["person"], waits["sleep"]):
        run.pause()
    waits["person"].resume()
    assert found(client, waiting_for="paused") == [waits["sleep"].id]

    for run in waits.values():
        run.cancel()
    assert wait_indexes(client) == []


def test_a_failed_run_leaves_the_inbox_and_a_retry_brings_it_back(client):
    run = client.submit("asker", "Well?", deadline=1)
    until(lambda: run.status() == "failed", "its deadline")
    assert wait_indexes(client) == []

    run.retry()
    until(lambda: found(client, waiting_for="person") == [run.id], "its question")


def test_an_entry_whose_wait_is_over_is_passed_over_and_removed(client):
    run, store = asking(client), client._core.store
    index = store.key("index", schema.index("waiting", "person", "all"))
    score = store.command("ZSCORE", index, *store.command("ZRANGE", index, 0, 0))
    store.command("ZADD", index, *(word for n in range(450) for word in (float(score) + n % 2, f"gone{n} 1.0")))

    assert found(client, waiting_for="person") == [run.id]
    assert store.command("ZCARD", index) <= 1 + 225


def test_a_period_begins_at_since_and_leaves_out_until(client):
    runs = []
    for number in range(7):
        runs.append(asking(client, tenant=f"t{number % 2}"))
    ids, times = [run.id for run in runs], [run.info().created_at for run in runs]

    for start in range(7):
        for end in range(start, 7):
            assert found(client, since=times[start], until=times[end]) == ids[start:end][::-1]
    assert found(client, since=times[2], tenant="t0", waiting_for="person") == [ids[6], ids[4], ids[2]]
    assert found(client, until=times[3], tenant="t1") == [ids[1]]
    assert found(client, since=timedelta(hours=1)) == found(client, since="1h") == ids[::-1]
    assert found(client, until="1h") == found(client, since=datetime(2999, 1, 1, tzinfo=UTC)) == []

    store = client._core.store
    record = store.command("HGET", store.key("run", ids[3]), "record")
    store.command("HDEL", store.key("run", ids[3]), "record")  # As between its expiry and the next sweep.
    assert found(client, since=times[1], until=times[3]) == [ids[2], ids[1]]
    assert found(client, since=times[5]) == [ids[6], ids[5]]
    store.command("HSET", store.key("run", ids[3]), "record", record)


def test_the_async_client_takes_the_same_filters(client):
    run = asking(client)

    async def inbox():
        async with AsyncClient(**dict(client._core.settings)) as other:
            return await other.runs(waiting_for="person", since="5m")

    assert [summary.id for summary in asyncio.run(inbox()).runs] == [run.id]


def test_a_filter_that_means_nothing_is_refused_with_its_field(client):
    for field, filters, words in [
        ("waiting_for", {"waiting_for": "persons"}, "Did you mean 'person'"),
        ("waiting_for", {"waiting_for": 5}, "Known: budget"),
        ("since", {"since": datetime(2030, 1, 1)}, "with its zone"),
        ("until", {"since": "1h", "until": "2h"}, "must not be before"),
    ]:
        with pytest.raises(InvalidInput, match=words) as refusal:
            client.runs(**filters)
        assert refusal.value.field == field
