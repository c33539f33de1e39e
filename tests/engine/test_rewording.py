import pytest

from agentq import Agent, Conflict, Context, Graph
from agentq.engine.runtime import Runtime
from agentq.graph.blueprint import Blueprint
from agentq.testing import ScriptedModel
from tests.support.runs import release, waits_for
from tests.support.waiting import PATIENCE, events_of, until

HELD = ("swapped", "retyped", "other_answer", "inserted")


def deploy(fleet, number):
    for worker in fleet.workers:
        worker.kill()
    fleet.start("tests.apps.rewordings", environment={"TEST_RELEASE": str(number)})


def test_a_rewording_strands_nothing_and_any_other_change_is_held_until_a_rollback_or_a_restart(fleet):
    deploy(fleet, 1)
    runs = {name: fleet.client.submit(name, "x") for name in ("reworded", "repaired", *HELD)}
    asked = {name: until(run.pending)[0] for name, run in runs.items()}
    reworded, inserted, calls = runs["reworded"], runs["inserted"], fleet.ledger.count("model")
    (old,) = reworded.info().versions
    with pytest.raises(Conflict, match="no node that is held"):
        inserted.restart()

    deploy(fleet, 2)
    for run in runs.values():
        release(run, True)

    assert runs["repaired"].result(PATIENCE) == "T True"
    assert until(reworded.pending)[0].name == "Sure?"
    kept = [(event.node, event.call, event.kind) for event in events_of(reworded, "reply_kept")]
    assert kept == [("work", 1, "model"), ("work", 2, "model"), ("work", 3, "question")]
    assert fleet.ledger.count("model") == calls
    assert reworded.info().versions[0] == old and len(reworded.info().versions) == 2
    for name in HELD:
        waits_for(runs[name], "held for code that fits")
        assert (runs[name].info().held, events_of(runs[name], "reply_kept")) == (["work"], [])
        until(lambda: runs[name].info().versions == [old])  # noqa: B023

    assert inserted.restart(by="ann") == ["work"]
    again = until(inserted.pending)[0]
    assert again.name != asked["inserted"].name, "the new call has the old one's idempotency key"
    release(inserted, True)
    assert inserted.result(PATIENCE) == "re New."
    assert [(event.node, event.by) for event in events_of(inserted, "node_restarted")] == [("work", "ann")]
    assert fleet.ledger.count("first") == len(runs)

    # The old code takes up what the new has added to, and what the new could not.
    deploy(fleet, 1)
    release(reworded, "Yes.")
    assert reworded.result(PATIENCE) == "re Draft. T True Yes."
    assert runs["swapped"].result(PATIENCE) == "['re A', 're B'] True"
    assert runs["retyped"].result(PATIENCE) == "re Judge it. True"
    assert runs["other_answer"].result(PATIENCE) == "True"


@pytest.fixture
def code(monkeypatch):
    """Setting `code["version"]` is a deploy to the embedded worker."""
    code = {"version": "old"}
    monkeypatch.setattr(Blueprint, "version", property(lambda agent: code["version"]))
    monkeypatch.setattr(Runtime, "versions", property(lambda runtime: dict.fromkeys(runtime.agents, code["version"])))
    return code


def test_a_long_loop_is_reworded_once_though_its_worker_keeps_the_journal(local, code):
    def loop(ctx: Context, text: str) -> int:
        for round in range(4):
            for _ in range(1 if round else 110):
                ctx.llm.call(code["version"])
            ctx.ask(f"Round {round}?")
        return len(ctx.history) // 2

    run = local(Agent("a", strategy=loop, model=ScriptedModel(default="Yes."))).submit("a", "")
    release(run)
    until(run.pending)
    code["version"] = "new"
    for _ in range(3):
        release(run)

    assert (run.result(PATIENCE), run.info().model_calls, len(events_of(run, "reply_kept"))) == (113, 113, 111)


def test_a_new_call_in_front_of_the_last_recorded_one_is_not_given_its_reply(local, code):
    def work(ctx: Context, text: str) -> list[str]:
        replies = [ctx.llm.call(prompt).text for prompt in {"old": "B", "new": "AB"}[code["version"]]]
        if ctx.attempt == 1:
            raise ValueError("It is not ready.")
        return replies

    run = local(Agent("a", strategy=work, model=ScriptedModel().on("A", "a").on("B", "b"))).submit("a", "")
    until(lambda: run.status().ended)
    code["version"] = "new"
    run.retry()

    waits_for(run, "used to come earlier")
    assert events_of(run, "reply_kept") == []


def test_a_restart_reaches_a_node_in_a_branch_of_a_child_run(local, code):
    def work(ctx: Context, text: str) -> str:
        made = ctx.once(code["version"], lambda: code["version"])
        return made if made == "new" else ctx.ask("Go on?")

    side, graph = Graph("side", input=str, output=str), Graph("child", input=str, output=str)
    side.start.to(side.node(work)).to(side.finish)

    @graph.node(branches=[side])
    def split(ctx: Context, text: str) -> str:
        return ctx.branch([(side, text)])[0].output

    def parent(ctx: Context, text: str) -> str:
        return ctx.run("child", text)

    graph.start.to(split).to(graph.finish)
    run = local(Agent("parent", strategy=parent), Agent("child", strategy=graph)).submit("parent", "")
    until(run.pending)
    code["version"] = "new"
    release(run)
    until(lambda: run.info().held)

    assert (run.restart(), run.result(PATIENCE)) == (["split/side/work"], "new")


def test_a_restart_keeps_the_steers_that_the_node_had_taken(local, code):
    def work(ctx: Context, text: str) -> str:
        if code["version"] == "old":
            ctx.ask("Begin?")
        reply = ctx.llm.call(text)
        return reply.text if code["version"] == "new" else ctx.ask("Go on?")

    model = ScriptedModel(default=lambda request: " ".join(message.text for message in request.messages))
    client = local(Agent("a", strategy=work, model=model))
    run = client.submit("a", "prompt", thread="t")
    until(run.pending)
    steer = client.submit("a", "steer", thread="t", if_busy="steer")
    release(run)
    until(lambda: steer.info().joined and run.pending())
    code["version"] = "new"
    release(run)
    until(lambda: run.info().held)

    assert (run.restart(), steer.result(PATIENCE)) == (["execute"], "steer prompt")
