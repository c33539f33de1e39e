"""`Hooks.on_end`. A kill in the middle of one is in tests/workers/test_invoices.py."""

import threading

import pytest

from agentq import Agent, App, Conflict, Context, Graph, Hooks, NotFound, RunFailed, Status, StorageKey
from agentq.store import catalogue, controls, runs
from agentq.testing import ScriptedModel, call
from tests.support.runs import failure_of, keys_of, release
from tests.support.waiting import PATIENCE, events_of, until

BOX = StorageKey("box", str)


class Tidy(Hooks):
    def __init__(self, blocked=False):
        self.calls, self.may_return = [], threading.Event()
        if not blocked:
            self.may_return.set()

    def on_end(self, ctx, status):
        self.calls.append((status, ctx.storage.get(BOX), dict(ctx.secrets)))
        assert self.may_return.wait(PATIENCE)


def boxed(*hooks, name="job", **options):
    graph, tries = Graph(name), []

    @graph.node
    def rent(ctx: Context, text: str) -> str:
        ctx.storage.set(BOX, "rented")
        return text

    @graph.node
    def work(ctx: Context, text: str) -> str:
        tries.append(text)
        if text == "fail" and len(tries) == 1:
            raise RunFailed("It broke.")
        if text == "hold":
            ctx.ask("Go on?")
        ctx.storage.set(BOX, "used")
        return text

    graph.start.to(rent).to(work).to(graph.finish)
    agent = Agent(name, strategy=graph, hooks=hooks, **options)
    agent.tries = tries
    return agent


def settled(client, run):
    until(lambda: (found := runs.load(client._core.store, run.id)).status.ended and not found.owed_end_hooks)


@pytest.mark.parametrize(
    ("input", "options", "status", "box"),
    [
        ("go", {}, Status.SUCCEEDED, "used"),
        ("fail", {}, Status.FAILED, "rented"),
        ("hold", {}, Status.CANCELLED, "rented"),
        ("go", {"start_at": 3600}, Status.CANCELLED, None),
        ("hold", {"deadline": 3600}, Status.FAILED, "rented"),
    ],
)
def test_it_runs_once_however_the_run_ends_with_its_storage_and_secrets(local, input, options, status, box):
    client = local(boxed(tidy := Tidy()), lease_seconds=2)
    run, store = client.submit("job", input, secrets={"key": "s3cret-value"}, **options), client._core.store
    if input == "hold":
        until(run.pending)
    if "deadline" in options:
        store.redis.zadd(store.key("timers"), {f"{run.id} deadline": 1})
    elif status is Status.CANCELLED:
        run.cancel()

    settled(client, run)

    assert run.cancel() is status
    assert tidy.calls == [(status, box, {"key": "s3cret-value"})]
    assert not store.redis.hexists(store.key("run", run.id), "secrets")


def test_the_child_runs_of_a_cancelled_parent_are_tidied_before_it_is_deleted(local):
    child = boxed(tidy := Tidy())

    def parent(ctx: Context, _: str) -> None:
        ctx.map(child, ["go", "hold", "hold", "never"], concurrency=2)

    client = local(Agent("parent", strategy=parent), child)
    run = client.submit("parent", "", secrets={"key": "s3cret-value"})
    until(lambda: len(run.pending()) == 2)

    run.cancel()
    run.delete()

    assert sorted(status for status, *_ in tidy.calls) == ["cancelled", "cancelled", "succeeded"]
    assert all(secrets for *_, secrets in tidy.calls)
    assert [key for key in keys_of(client) if key.startswith(("run:", "space:"))] == []


def test_a_retry_waits_for_the_hook_and_then_has_an_end_of_its_own(local):
    client = local(agent := boxed(tidy := Tidy(blocked=True)))
    failure_of(run := client.submit("job", "fail"))

    run.retry()

    until(lambda: tidy.calls)
    assert (run.status(), agent.tries) == (Status.WAITING, ["fail"])
    tidy.may_return.set()
    assert run.result(PATIENCE) == "fail"
    settled(client, run)
    assert [status for status, *_ in tidy.calls] == ["failed", "succeeded"]


def test_a_run_neither_expires_nor_is_deleted_until_its_hook_has_finished(local, monkeypatch):
    monkeypatch.setattr(controls, "_HOOK_SECONDS", 0)
    client = local(boxed(tidy := Tidy(blocked=True), retention=0.001))
    (run := client.submit("job", "go", thread="t")).result(PATIENCE)

    for delete in (run.delete, client.thread("t").delete):
        with pytest.raises(Conflict, match="on_end hook that has not finished"):
            delete()
    tidy.may_return.set()

    until(lambda: f"run:{run.id}" not in keys_of(client))
    client.thread("t").delete()
    with pytest.raises(NotFound):
        run.status()


class Failing(Hooks):
    def __init__(self, *errors):
        self.errors, self.calls = errors, 0

    async def on_end(self, ctx, status):
        self.calls += 1
        if self.calls <= len(self.errors):
            raise self.errors[self.calls - 1]


def test_only_a_hook_that_raised_is_tried_again_until_it_returns_or_is_given_up(local):
    hooks = Failing(OSError("Away.")), Failing(), Failing(RunFailed("Gone.")), Failing(*[KeyError("box")] * 9)
    client = local(boxed(*hooks))

    settled(client, run := client.submit("job", "go"))

    assert (run.result(), [hook.calls for hook in hooks]) == ("go", [2, 1, 1, 3])
    assert [event.message for event in events_of(run, "problem_reported")] == [
        "An on_end hook failed, and is tried again: OSError: Away.",
        "An on_end hook failed, and is given up: Gone.",
        "An on_end hook failed, and is tried again: KeyError: 'box'",
        "An on_end hook failed, and is given up: KeyError: 'box'",
    ]


def test_a_hook_that_hangs_does_not_keep_the_next_from_running(local):
    client = local(boxed(hanging := Tidy(blocked=True), tidy := Tidy()), step_timeout_seconds=0.5)
    run = client.submit("job", "go")

    until(lambda: tidy.calls)
    hanging.may_return.set()

    settled(client, run)
    assert len(tidy.calls) == 1
    assert "tried again: It did not finish within its time-out" in events_of(run, "problem_reported")[0].message


def test_a_hook_reads_the_file_that_a_node_wrote_before_it_was_cancelled(local):
    class Free(Hooks):
        async def on_end(self, ctx, status):
            freed.append(await ctx.files.aread("sandbox"))

    def rent(ctx: Context, _: str) -> str:
        ctx.files.write("sandbox", "box-7")
        return ctx.ask("Go on?")

    def parent(ctx: Context, _: str) -> str:
        return ctx.run("job", "")

    freed = []
    client = local(Agent("parent", strategy=parent, hooks=Free()), Agent("job", strategy=rent, hooks=Free()))
    until((run := client.submit("parent", "")).pending)

    run.cancel()

    settled(client, run)
    assert freed == [b"box-7"] * 2


def test_a_run_that_was_submitted_before_its_agent_had_the_hook_gets_it(local):
    client = local(boxed(tidy := Tidy()))
    store = client._core.store
    catalogue.publish(store, [catalogue.read(store, "job").model_copy(update={"end_hook_timeout": None, "format": 1})])

    release(run := client.submit("job", "hold"))

    settled(client, run)
    assert (len(tidy.calls), runs.load(store, run.id).format) == (1, 2)


def test_an_agent_with_the_hook_keeps_version_0_1_from_a_parent_that_calls_it_as_a_tool(local):
    child = boxed(tidy := Tidy())
    client = local(Agent("parent", tools=[child.as_tool()], model=ScriptedModel(call("job", input="go"), "Done.")))

    settled(client, run := client.submit("parent", "Go."))

    assert (len(tidy.calls), runs.load(client._core.store, run.id).format) == (1, 2)


def test_a_script_does_not_get_ahead_of_the_hooks_of_its_local_runs():
    class Slow(Hooks):
        def on_end(self, ctx, status):
            threading.Event().wait(0.1)
            ends.append(status)

    ends, agent = [], boxed(Slow())

    agent.invoke("go")
    assert ends == ["succeeded"]
    with pytest.raises(TimeoutError):
        agent.invoke("go", start_at=3600, timeout=0.01)
    assert ends == ["succeeded", "cancelled"]
    list(agent.stream("go"))
    assert len(ends) == 3
    with App(agent).local() as client:
        client.submit("job", "go").result(PATIENCE)
    assert len(ends) == 4
