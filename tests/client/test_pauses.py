"""`run.pause()`, and `by` on every control."""

import threading

import pytest

from agentq import Agent, Budget, Conflict, Context, Graph, InvalidInput, RunFailed, Status, tool
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.runs import echoing, failure_of, has_results, last_results
from tests.support.waiting import PATIENCE, events_of, until


def at_rest(run):
    until(lambda: run.status() is Status.WAITING, "the run coming to rest")


def test_a_pause_lets_running_steps_end_and_starts_no_other_in_the_whole_tree(local):
    began, go_on = threading.Event(), threading.Event()

    @tool
    def slow() -> str:
        began.set()
        return str(go_on.wait(PATIENCE))

    inner = ScriptedModel(default=call(slow)).when(has_results, last_results)
    child = Agent("child", tools=[slow], model=inner)
    outer = ScriptedModel(default=call("child", input="Go.")).when(has_results, last_results)
    client = local(Agent("parent", tools=[child.as_tool()], model=outer))
    run = client.submit("parent", "Go.")
    assert began.wait(PATIENCE)
    below = client.get(client.runs(parent=run.id).runs[0].id)

    run.pause(by="ann")
    run.pause(by="bo")
    go_on.set()
    at_rest(below)

    assert len(events_of(below, "tool_finished")) == len(inner.requests) == 1
    assert run.info().paused and f"a resume: the run {run.id} was paused by ann" in below.info().waiting_for
    run.resume(by="cy")
    assert run.result(PATIENCE) == "True" and len(inner.requests) == 2
    assert [event.by for event in events_of(run, "run_paused", "run_resumed")] == ["ann", "cy"]
    with pytest.raises(Conflict, match="has ended"):
        run.pause()


def test_a_node_that_loops_is_paused_between_its_model_calls(local):
    def answer(request):
        if len(model.requests) == 2:
            client.get(client.runs().runs[0].id).pause()
        return "More."

    model = ScriptedModel(default=answer)

    def work(ctx: Context, text: str) -> list[str]:
        return [ctx.llm.call(text).text for _ in range(5)]

    client = local(Agent("loop", model=model, strategy=work))
    run = client.submit("loop", "Go.")
    at_rest(run)
    assert len(model.requests) == 2

    run.resume()

    assert run.result(PATIENCE) == ["More."] * 5 and len(model.requests) == 5
    assert [len(step.attempts) for step in run.steps()] == [1]


def test_a_wide_fan_out_that_was_set_aside_goes_on_whole(local):
    graph, side = Graph("job", input=int, output=int), Graph("side", input=int, output=int)
    side.start.to(side.finish)

    @graph.node(branches=[side])
    def spread(ctx: Context, count: int) -> int:
        ctx.once("pause", lambda: client.get(ctx.run_id).pause())
        return sum(branch.output for branch in ctx.branch([(side, 1)] * count))

    graph.start.to(spread).to(graph.finish)
    run = (client := local(Agent("job", strategy=graph))).submit("job", 520)
    until(lambda: run._record().set_aside == 520)

    run.resume()

    assert run.result(PATIENCE) == 520


def test_a_paused_run_takes_answers_and_a_cancel_and_keeps_its_deadline(local):
    client = local(echoing())
    answered, cancelled = client.submit("echo", "hold"), client.submit("echo", "hold")
    late = client.submit("echo", "Hi.", start_at=0.5, deadline=1)
    late.pause()
    for run in (answered, cancelled):
        id = next_pending(run).id
        run.pause()
        run.answer(id, "Yes.")
        at_rest(run)

    answered.resume()
    assert (answered.result(PATIENCE), cancelled.cancel(), cancelled.info().paused) == ("Yes.", "cancelled", False)
    assert failure_of(late).code == "deadline_exceeded"
    late.retry()
    assert late.result(PATIENCE) == "Hi."


def test_every_control_records_who_used_it(local):
    def work(ctx: Context, text: str) -> str:
        if ctx.attempt == 1:
            raise RunFailed("Not yet.")
        return ctx.ask("Why?") + ctx.ask("And?")

    client = local(Agent("job", strategy=work, interrupt_before=["execute"]))
    run = client.submit("job", "", budget=Budget(tokens=10))
    next_pending(run)
    run.resume(by="a")
    failure_of(run)
    run.retry(by="b")
    run.top_up(Budget(tokens=10**12), by="c")
    run.answer(next_pending(run).id, "So.", by="Zoë d")
    fork = run.fork(run.steps()[0].id, by="e")
    run.cancel(by="f")

    told = [(event.type, event.by) for event in run.events() if getattr(event, "by", None)]
    assert told == [
        ("answered", "a"), ("run_retried", "b"), ("topped_up", "c"), ("answered", "Zoë d"), ("run_ended", "f"),
    ]  # fmt: skip
    assert (fork.info().forked_by, run.info().error.by, events_of(run, "topped_up")[0].tokens) == ("e", "f", 10**12)
    batch = client.submit_many("job", ["x"], budget=Budget(tokens=10))
    batch.top_up(Budget(tokens=1), by="g")
    batch.cancel(by="h")
    assert (batch.run("0").info().budgets[0].topped_up_by, next(batch.results()).error.by) == (["g"], "h")
    fork.cancel()


@pytest.mark.parametrize("by", ["", " ", "a\x1b[2J", "x" * 257, 7, "\ud800"])
def test_a_by_that_names_nobody_is_refused_and_nothing_is_done(local, by):
    run = local(echoing()).submit("echo", "hold")
    id = next_pending(run).id

    for control in (run.pause, run.cancel, lambda by: run.answer(id, "Yes.", by=by)):
        with pytest.raises(InvalidInput, match="names nobody"):
            control(by=by)

    assert [item.id for item in run.pending()] == [id]
    run.cancel()


def test_a_fork_keeps_its_other_model_after_the_subgraph_that_it_began_in(local):
    graph, inner = Graph("job", input=str, output=str), Graph("inner", input=str, output=str)

    def speak(ctx: Context, text: str) -> str:
        return ctx.llm.call(text).text

    inner.start.to(inner.node(speak)).to(inner.finish)
    graph.start.to(graph.add(inner)).to(graph.node(speak)).to(graph.finish)
    model = ScriptedModel(default=lambda request: request.model)
    run = local(Agent("job", strategy=graph, model=model)).submit("job", "Who?")
    assert run.result(PATIENCE) == "scripted"

    fork = run.fork("1", model="larger")

    assert fork.result(PATIENCE) == "larger" and [call.model for call in fork.model_calls()] == ["larger"] * 2
    with pytest.raises(InvalidInput, match="name alone"):
        run.fork("1", model=model)
