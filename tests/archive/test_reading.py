import pytest

from agentq import Agent, Budget, Client, ConfigError, Conflict, Context, Message, NotFound, RunFailed
from agentq.testing import ScriptedModel
from tests.archive.kit import PRICES, boss, is_in_redis, leave_redis, lose_redis, settle, sql, store_of
from tests.support.runs import echoing, failure_of, release, serving
from tests.support.waiting import PATIENCE, until

ODD = "nul \0, tab \t, mark \x01, quote ' \" \\ %s :name 😀"


def everything(run):
    return {
        "info": run.info(),
        "result": run.result(PATIENCE),
        "history": run.history(),
        "events": list(run.events()),
        "tree": list(run.events(children=True)),
        "steps": run.steps(),
        "calls": [(call.request, call.reply, call.usage) for call in run.model_calls()],
        "export": run.export(),
        "file": run.files.read("note.txt"),
    }


def ended(client, agent, input, **options):
    run = client.submit(agent, input, **options)
    run.result(PATIENCE)
    return run


@pytest.mark.parametrize(
    ("archive_url", "options"), [("sqlite", {}), ("postgres", {"thread": ODD})], indirect=["archive_url"]
)
def test_every_read_gives_the_same_once_a_run_has_left_redis(archiving, archive_url, options):
    client = archiving(archive_url, boss(), prices=PRICES)
    run = ended(client, "boss", ODD, tenant=ODD, metadata={ODD: ODD}, budget=Budget(usd=99), **options)
    settle(client)
    before, listed = everything(run), client.runs(tenant=ODD)
    child = client.get(client.runs(parent=run.id).runs[0].id)
    of_child = child.export()

    leave_redis(client)
    assert client.runs(tenant=ODD) == listed
    assert not is_in_redis(client, run)
    assert child.export() == of_child
    lose_redis(client)

    assert everything(client.get(run.id)) == before
    assert run.cancel() == "succeeded"
    assert client.runs(tenant=ODD) == listed


def test_keys_expire_after_the_copy_and_again_after_a_read(archiving, sqlite_url):
    client = archiving(sqlite_url, echoing(), run_retention_seconds=0.001)
    run = ended(client, "echo", "x")

    until(lambda: not is_in_redis(client, run), "its expiry")

    assert run.result(PATIENCE) == "x"
    assert 0 < store_of(client).redis.pttl(store_of(client).key("events", run.id)) <= 4000


def test_a_run_too_large_for_one_script_comes_back_whole(archiving, postgres):
    def chatty(ctx: Context, text: str) -> str:
        for number in range(1200):
            ctx.environment.report_problem(f"{number}")
        return "".join(f"{number} {text}" for number in range(300_000))

    client = archiving(postgres.new_database(), Agent("chatty", strategy=chatty))
    run = ended(client, "chatty", "é")
    before = run.result(PATIENCE), list(run.events())

    leave_redis(client)

    assert (run.result(PATIENCE), list(run.events())) == before
    assert sql(client, "SELECT output FROM agentq_runs") == [(None,)]


def test_pages_and_filters_run_across_redis_and_the_archive_with_each_run_once(archiving, archive_url):
    client = archiving(archive_url, echoing(), echoing("other"))

    def some(count):
        options = ({"tenant": "ab"[n % 2], "metadata": {"third": str(n % 3)}} for n in range(count))
        return [ended(client, "echo" if n % 4 else "other", "x", **each) for n, each in enumerate(options)]

    def listed(**filters):
        found, after = [], None
        while True:
            page = client.runs(limit=3, after=after, **filters)
            found, after = found + page.runs, page.next
            if after is None:
                return found

    old, waiting = some(4), client.submit("echo", "hold", tenant="a")
    until(waiting.pending)
    old += some(3)
    leave_redis(client)
    new = some(2)
    old[2].info()
    settle(client)

    every = listed()
    assert [run.id for run in every] == [run.id for run in [*old[:4], waiting, *old[4:], *new]][::-1]
    assert listed(tenant="a", agent="echo") == [run for run in every if (run.tenant, run.agent) == ("a", "echo")]
    assert listed(metadata={"third": "1"}) == [run for run in every if run.metadata == {"third": "1"}]
    assert listed(status="succeeded") == [run for run in every if run.id != waiting.id]
    assert [run.id for run in listed(status="waiting")] == [waiting.id]


def test_a_thread_that_has_left_redis_goes_on_where_it_stopped(archiving, archive_url):
    model = ScriptedModel(default=lambda request: " ".join(message.text[:4] for message in request.messages[::2]))
    client = archiving(archive_url, Agent("chat", model=model))
    ended(client, "chat", "one " + "x" * 600, thread="t", tenant="acme")
    leave_redis(client)
    ended(client, "chat", "two", thread="t", tenant="acme")
    lose_redis(client)

    assert client.submit("chat", "six", thread="t", tenant="acme").result(PATIENCE) == "one  two six"
    assert client.submit("chat", "new", thread="t").result(PATIENCE) == "new"
    leave_redis(client)
    exported = client.thread("t", tenant="acme").export()
    assert (len(exported["history"]), len(exported["runs"])) == (6, 3)


def test_archived_threads_and_batches_are_listed_once_each_and_appended_messages_are_kept(archiving, archive_url):
    client = archiving(archive_url, echoing())
    for name in "abc":
        ended(client, "echo", "x", thread=name, tenant="acme")
        list(client.submit_many("echo", ["x"], tenant=name, budget=Budget(tokens=9)).results(PATIENCE))
    client.thread("d").append([Message.user("Hello.")])
    settle(client)
    before = client.threads(), client.batches(), client.batches(tenant="b")
    leave_redis(client)

    assert (client.threads(), client.batches(), client.batches(tenant="b")) == before
    client.thread("d").append([Message.user("Again.")])
    ended(client, "echo", "x", thread="b", tenant="acme")
    first = client.threads(limit=2)
    assert [thread.name for page in (first, client.threads(after=first.next)) for thread in page.threads] == list(
        "bdca"
    )
    leave_redis(client)
    assert [message.text for message in client.thread("d").history()] == ["Hello.", "Again."]


def test_a_client_that_lacks_the_archive_does_not_begin_an_archived_thread_again(archiving, sqlite_url):
    client = archiving(sqlite_url, echoing())
    run = ended(client, "echo", "x", thread="t")
    leave_redis(client)

    with Client(**dict(client._core.settings) | {"archive_url": None}) as unaware:
        with pytest.raises(ConfigError, match="'t' is in the archive, and archive_url is not set"):
            unaware.submit("echo", "y", thread="t")
        with pytest.raises(NotFound, match="set archive_url"):
            unaware.get(run.id)


def test_an_archived_run_can_be_forked(archiving, sqlite_url):
    client = archiving(sqlite_url, boss())
    run = ended(client, "boss", "Go.")
    output, last = run.result(PATIENCE), [event.step for event in run.events() if event.type == "node_started"][-1]
    leave_redis(client)

    fork = run.fork(last)

    assert (fork.result(PATIENCE), fork.files.read("note.txt")) == (output, b"Go.")


def test_an_archived_run_is_retried_with_its_child_and_its_copy_is_replaced(archiving, postgres):
    child = echoing()

    def parent(ctx: Context, text: str) -> str:
        return ctx.run(child, "hold")

    client = archiving(postgres.new_database(), Agent("parent", strategy=parent), child)
    run = client.submit("parent", "x", deadline=3600)
    until(run.pending)
    store_of(client).redis.zadd(store_of(client).key("timers"), {f"{run.id} deadline": 0})
    assert failure_of(run).code == "deadline_exceeded"
    leave_redis(client)

    run.retry()

    assert client.runs(status="failed").runs == []
    release(run, "at last")
    assert run.result(PATIENCE) == "at last"
    leave_redis(client)
    assert sql(client, "SELECT status FROM agentq_runs") == [("succeeded",)] * 2
    assert client.runs(status="failed").runs == client.runs(status="cancelled").runs == []


def test_an_archived_steer_is_retried_with_the_run_that_it_joined(archiving, sqlite_url):
    def chat(ctx: Context, text: str) -> str:
        ctx.ask("Go on?")
        ctx.llm.call(text)
        if not ctx.secrets.get("again"):
            raise RunFailed("No.")
        return "Done."

    client = archiving(sqlite_url, Agent("chat", strategy=chat, model=ScriptedModel(default="Yes.")))
    run = client.submit("chat", "One.", thread="t")
    until(run.pending)
    steer = client.submit("chat", "Two.", thread="t", if_busy="steer")
    release(run)
    failure_of(steer)
    leave_redis(client)

    steer.retry(secrets={"again": "with feeling"})

    assert run.result(PATIENCE) == steer.result(PATIENCE) == "Done."


def test_an_idempotency_key_outlasts_its_run_in_redis_by_a_week(archiving, sqlite_url):
    client = archiving(sqlite_url, echoing(), run_retention_seconds=3600)
    run = ended(client, "echo", "x", idempotency_key="k")
    store, key = store_of(client), store_of(client).key("idempotency", run._record().idempotency)
    leave_redis(client)

    assert client.submit("echo", "x", idempotency_key="k").id == run.id
    with pytest.raises(Conflict, match="another input"):
        client.submit("echo", "y", idempotency_key="k")
    assert not is_in_redis(client, run)
    run.info()
    assert round(store.redis.ttl(key) / 86400) == 7


def test_an_archived_batch_is_read_retried_and_not_submitted_twice(archiving, sqlite_url):
    tried = []

    def flaky(ctx: Context, text: str) -> str:
        if text == "b" and not ctx.secrets.get("again"):
            raise RunFailed("No.", "flaky")
        tried.append(text)
        return text

    client = archiving(sqlite_url, Agent("flaky", strategy=flaky))
    batch = client.submit_many("flaky", ["a", "b"], idempotency_key="k")
    before = list(batch.results(PATIENCE)), batch.info()
    leave_redis(client)

    assert (list(client.batch(batch.id).results(PATIENCE)), batch.info()) == before
    leave_redis(client)
    assert client.submit_many("flaky", ["a", "b"], idempotency_key="k").id == batch.id
    assert [run.id for run in client.runs(status="queued").runs] == []
    leave_redis(client)
    assert batch.retry(secrets={"again": "with feeling"}) == 1
    assert sorted(item.output for item in batch.results(PATIENCE)) == ["a", "b"]
    leave_redis(client)
    assert (batch.counts()["succeeded"], len(client.runs().runs), set(tried)) == (2, 2, {"a", "b"})


def test_a_run_stays_for_its_webhook_and_is_copied_again_with_what_that_added(archiving, sqlite_url):
    statuses = [200, 503]
    with serving(lambda *request: (statuses.pop(), {})) as address:
        settings = {"webhook_hosts": [address], "webhook_secret": "a" * 32, "run_retention_seconds": 0.001}
        client = archiving(sqlite_url, echoing(), **settings)
        run = ended(client, "echo", "x", webhook=f"http://{address}/")
        leave_redis(client)

    assert statuses == []
    assert [event.type for event in run.events()][-2:] == ["run_ended", "step_retried"]


def test_runs_and_their_calls_are_plain_tables(archiving, archive_url):
    client = archiving(archive_url, boss(), prices=PRICES)
    run = ended(client, "boss", "Go.", tenant="acme", metadata={"order": "17"})
    settle(client)
    info = run.info()

    top = "SELECT run_id, status, metadata ->> 'order', cost_usd FROM agentq_runs WHERE parent IS NULL"
    calls = "SELECT tenant, model, count(*), sum(input_tokens), sum(cost_usd) FROM agentq_model_calls GROUP BY 1, 2"
    tools = "SELECT tool, arguments ->> 'text' FROM agentq_tool_calls WHERE NOT is_error AND tool = 'note'"
    assert sql(client, top) == [(run.id, "succeeded", "17", info.cost_usd)]
    assert sql(client, calls) == [("acme", "scripted", 2, info.usage.input_tokens, pytest.approx(info.cost_usd))]
    assert sql(client, tools) == [("note", "Go.")]
