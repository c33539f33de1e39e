import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel, field_validator

import agentq
from agentq import (
    Agent,
    AsyncClient,
    Client,
    Conflict,
    Context,
    InvalidInput,
    NotFound,
    RunCancelled,
    Status,
    Unavailable,
)
from agentq.core.network import free_port
from tests.support.runs import echoing, failure_of, release
from tests.support.waiting import PATIENCE, until


class Order(BaseModel):
    sku: str
    count: int

    @field_validator("sku")
    @classmethod
    def _is_upper(cls, sku):
        assert sku.isupper(), "a SKU is in capitals"
        return sku


def double(order: Order) -> Order:
    return Order(sku=order.sku, count=order.count * 2)


def async_twin(client):
    return AsyncClient(**dict(client._core.settings))


def test_a_result_is_plain_json_unless_a_type_is_asked_for(local):
    client = local(Agent("double", strategy=double))
    run = client.submit("double", Order(sku="A", count=2), output=Order)

    assert run.result(PATIENCE) == client.get(run.id, output=Order).result() == Order(sku="A", count=4)
    assert client.get(run.id).result() == {"sku": "A", "count": 4}
    assert client.agents()[0].input_schema["required"] == ["sku", "count"]


def test_an_unknown_agent_or_an_invalid_input_is_refused_and_nothing_is_stored(local):
    client = local(Agent("double", strategy=double), echoing())

    with pytest.raises(NotFound, match=r"Did you mean 'double'\? Known: double, echo"):
        client.submit("duoble", {})
    for input, field in [({"sku": "A"}, "input.count"), ({"sku": 1, "count": 1}, "input.sku"), ("text", "input")]:
        with pytest.raises(InvalidInput, match=field) as refused:
            client.submit("double", input)
        assert refused.value.field == field
    with pytest.raises(InvalidInput, match="Did you mean 'tenant'"):
        client.submit("echo", "x", tennant="acme")
    with pytest.raises(NotFound, match="No run has the id"):
        client.get("nothing")
    assert client.runs().runs == []


def test_what_only_a_validator_refuses_fails_the_run(local):
    failure = failure_of(local(Agent("double", strategy=double)).submit("double", {"sku": "a", "count": 1}))

    assert (failure.code, "a SKU is in capitals" in failure.message) == ("invalid_input", True)


def test_a_submit_that_could_not_be_stored_raises():
    with Client(f"redis://127.0.0.1:{free_port()}") as client, pytest.raises(Unavailable, match="AGENTQ_REDIS_URL"):
        client.submit("echo", "x")


def test_a_wait_that_times_out_leaves_the_run_going(local):
    run = local(echoing()).submit("echo", "hold")

    with pytest.raises(TimeoutError, match="you can wait again"):
        run.result(0.05)
    release(run)

    assert run.result(PATIENCE) == "released"


def test_a_run_does_not_start_before_its_start_time(local):
    client = local(echoing())
    moment = datetime.now(UTC) + timedelta(seconds=0.3)
    soon, later = client.submit("echo", "x", start_at=moment), client.submit("echo", "x", start_at=timedelta(days=1))

    soon.result(PATIENCE)

    assert soon.info().started_at >= moment - timedelta(milliseconds=2)
    assert (later.status(), later.info().waiting_for) == (Status.QUEUED, ["its start time"])


def test_a_run_fails_at_its_deadline_and_a_retry_lifts_it(local):
    run = local(echoing()).submit("echo", "hold", deadline=0.2)
    assert failure_of(run).code == "deadline_exceeded"

    run.retry()
    release(run)

    assert run.result(PATIENCE) == "released"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_at": datetime(2030, 1, 1)}, "with a time zone"),
        ({"deadline": timedelta(days=4000)}, "ten years"),
        ({"deadline": 1.8e9}, "seconds from now"),
        ({"start_at": -1}, "seconds from now"),
        ({"start_at": 60, "deadline": 30}, "after start_at"),
    ],
)
def test_a_time_that_cannot_be_meant_is_refused(local, options, message):
    with pytest.raises(InvalidInput, match=message):
        local(echoing()).submit("echo", "x", **options)


def test_runs_are_filtered_and_paged_newest_first(local):
    client = local(echoing(), echoing("other"))
    ids = [
        client.submit("echo", "x", start_at=3600, tenant="ab"[n % 2], metadata={"third": str(n % 3), "all": "yes"}).id
        for n in range(12)
    ]
    done = client.submit("other", "x")
    done.result(PATIENCE)

    def found(**filters):
        pages = [client.runs(limit=2, **filters)]
        while pages[-1].next:
            pages.append(client.runs(limit=2, after=pages[-1].next, **filters))
        return [run.id for page in pages for run in page.runs][::-1]

    assert found() == [*ids, done.id]
    assert found(agent="echo") == found(status="queued") == ids
    assert found(status=Status.SUCCEEDED) == [done.id]
    assert found(metadata={"third": "1", "all": "yes"}) == ids[1::3]
    assert found(tenant="a", metadata={"third": "0"}) == ids[::6]
    assert found(metadata={"third": "7"}) == []
    for bad in ({"status": "done"}, {"limit": 0}, {"after": "x"}):
        with pytest.raises(InvalidInput):
            client.runs(**bad)


def test_fifty_concurrent_submits_of_one_key_make_one_run(local):
    client, together = local(echoing()), threading.Barrier(50)

    def submit(_):
        together.wait()
        return client.submit("echo", "x", idempotency_key="order-17").id

    with ThreadPoolExecutor(50) as pool:
        (id,) = set(pool.map(submit, range(50)))

    assert client.get(id).result(PATIENCE) == "x"
    assert [run.id for run in client.runs().runs] == [id]
    assert client.submit("echo", "x", idempotency_key="order-17").id == id


def test_a_key_with_another_input_is_a_conflict_but_the_order_of_fields_is_not(local):
    client = local(Agent("double", strategy=double))
    run = client.submit("double", {"sku": "A", "count": 1}, idempotency_key="k")

    assert client.submit("double", {"count": 1, "sku": "A"}, idempotency_key="k").id == run.id
    with pytest.raises(Conflict, match=run.id):
        client.submit("double", {"sku": "A", "count": 2}, idempotency_key="k")


def test_two_tenants_that_use_one_name_share_no_key_thread_or_memory(local):
    def recall(ctx: Context, text: str) -> list[str]:
        before = [ctx.memory.get("last") or "", *(message.text for message in ctx.history)]
        ctx.memory.set("last", text)
        ctx.llm.append(text)
        return before

    client = local(Agent("recall", strategy=recall))

    def turn(tenant, key):
        return client.submit("recall", f"{tenant} {key}", tenant=tenant, thread="t", idempotency_key=key).result(60)

    assert [turn(tenant, "1") for tenant in ("a", "b", None)] == [[""]] * 3
    assert [turn(tenant, "2") for tenant in ("a", "b")] == [["a 1", "a 1"], ["b 1", "b 1"]]
    assert [message.text for message in client.thread("t").history()] == ["None 1"]


def test_a_thousand_waiting_results_take_few_threads_and_do_not_poll(local, monkeypatch):
    client = local(echoing())
    batch = client.submit_many("echo", ["x"] * 1000, start_at=3600)
    ids = [run.id for run in client.runs(limit=1000).runs]

    async def wait():
        async with async_twin(client) as waiter:
            store, sent, before = waiter._sync._core.store, [], threading.active_count()
            runs = [await waiter.get(id) for id in ids]
            command = store.command
            monkeypatch.setattr(store, "command", lambda *words: sent.append(words) or command(*words))
            results = asyncio.gather(*(run.result(PATIENCE) for run in runs), return_exceptions=True)
            channels = store.key("has_ended", "*")
            await asyncio.to_thread(until, lambda: len(store.redis.pubsub_channels(channels)) == 1000 <= len(sent))
            await asyncio.sleep(1)  # Time in which to poll.
            threads = threading.active_count() - before
            batch.cancel()
            return await results, threads, len(sent)

    results, threads, reads = asyncio.run(wait())

    assert [type(result) for result in results] == [RunCancelled] * 1000
    assert threads <= 33  # asyncio's pool at its largest, and the listener.
    assert reads <= 3000  # One at first, one once it is subscribed, and one at the end.


def test_the_async_client_has_the_same_controls(local):
    client = local(echoing(), Agent("double", strategy=double))

    async def drive():
        async with async_twin(client) as twin:
            run = await twin.submit("echo", "hold", thread="t")
            async for event in run.events(timeout=PATIENCE):
                if event.type == "asked":
                    assert [item.id for item in await run.pending()] == [event.id]
                    await run.answer(event.id, "yes")
            assert (await run.result(), await run.status()) == ("yes", Status.SUCCEEDED)
            assert [item["id"] for item in (await twin.thread("t").export())["runs"]] == [run.id]
            batch = await twin.submit_many("double", {"k": Order(sku="A", count=1)}, output=Order)
            assert [item.output async for item in batch.results(PATIENCE)] == [Order(sku="A", count=2)]
            assert len((await twin.runs()).runs) == 2

    asyncio.run(drive())


@pytest.mark.parametrize("name", ["Client", "Run", "Batch"])
def test_every_method_has_an_async_twin(name):
    def public(name):
        return {item for item in vars(getattr(agentq, name)) if not item.startswith("_")}

    # Django has no transactions in async code.
    assert public(name) - {"submit_on_commit"} == public(f"Async{name}")


def test_an_argument_of_the_wrong_type_is_refused_with_its_field(local):
    client = local(echoing())
    run, batch = client.submit("echo", "x"), client.submit_many("echo", ["x"])

    for field, use in (
        ("run_id", lambda: client.get(uuid.UUID(run.id))),
        ("run_id", lambda: client.get(None)),
        ("batch_id", lambda: client.batch(uuid.UUID(batch.id))),
        ("limit", lambda: client.runs(limit="5")),
        ("after", lambda: client.batches(after=5)),
        ("after", lambda: list(run.events(5))),
        ("agent", lambda: client.usage(agent=5)),
        ("id", lambda: run.approve(None)),
        ("step", lambda: run.fork(2)),
        ("budget", lambda: run.top_up(1000)),
        ("budget", lambda: batch.top_up(1000)),
    ):
        with pytest.raises(InvalidInput) as refusal:
            use()
        assert refusal.value.field == field


def test_a_forgotten_await_is_reported_under_the_methods_name():
    forgotten = AsyncClient().agents()
    forgotten.close()
    assert forgotten.__qualname__ == "AsyncClient.agents"
