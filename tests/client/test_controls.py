"""Cancel, retry and events."""

import asyncio
import threading

import pytest

from agentq import Agent, AsyncRun, Conflict, InvalidInput, RunCancelled, Status, ToolContext
from agentq.testing import ScriptedModel, call
from agentq.testing.server import Fault
from tests.support.runs import echoing, failure_of, has_results, last_results, release
from tests.support.waiting import PATIENCE, events_of, until


def boss_of(clerk, input="Go."):
    model = ScriptedModel(call(clerk.name, input=input)).when(has_results, last_results)
    return Agent("boss", tools=[clerk.as_tool()], model=model)


def test_cancel_reaches_a_child_run_and_closes_its_model_stream(local, api):
    server = api(ScriptedModel(Fault(kind="hang", text="Half")))
    client = local(boss_of(Agent("clerk", model=server.claude())))
    run = client.submit("boss", "Go.")
    child = client.get(until(lambda: client.runs(parent=run.id).runs)[0].id)
    until(lambda: events_of(child, "text_delta"))
    assert server.open_streams == 1

    assert (run.cancel(), child.status()) == (Status.CANCELLED, Status.CANCELLED)

    until(lambda: server.open_streams == 0)
    assert [event.type for event in child.events()][-2:] == ["text_partial", "run_ended"]
    with pytest.raises(RunCancelled):
        run.result()


def test_a_running_tool_learns_of_a_cancel_and_its_result_is_dropped(local):
    began, told = threading.Event(), threading.Event()

    def slow(ctx: ToolContext) -> None:
        began.set()
        until(lambda: ctx.cancelled)
        told.set()

    model = ScriptedModel(call("slow"))
    run = local(Agent("a", tools=[slow], model=model)).submit("a", "Go.")
    assert began.wait(PATIENCE)

    run.cancel()

    assert told.wait(PATIENCE)
    assert (events_of(run, "tool_finished"), len(model.requests)) == ([], 1)


def test_an_ended_run_is_neither_cancelled_nor_retried_nor_answered(local):
    client = local(echoing())
    done, cancelled = client.submit("echo", "x"), client.submit("echo", "hold")
    done.result(PATIENCE)
    (question,) = until(cancelled.pending)
    cancelled.cancel()

    assert (done.cancel(), done.result(), cancelled.pending()) == (Status.SUCCEEDED, "x", [])
    with pytest.raises(Conflict, match="its run ended"):
        cancelled.answer(question.id, "late")
    for run in (done, cancelled):
        with pytest.raises(Conflict, match="only a failed run"):
            run.retry()


def test_retry_repeats_only_the_step_that_failed(local, api):
    counted = []

    def count() -> int:
        counted.append(1)
        return len(counted)

    server = api(ScriptedModel(call("count"), Fault(401), last_results))
    run = local(Agent("a", tools=[count], model=server.claude())).submit("a", "Go.")
    assert (failure_of(run).code, run.info().error.node) == ("model_auth", "send")

    run.retry()

    assert (run.result(PATIENCE), len(server.requests), run.info().error) == ("1", 3, None)


def test_retry_takes_up_the_child_run_that_a_failure_stopped(local):
    client = local(boss_of(echoing(), "hold"))
    run = client.submit("boss", "Go.", deadline=3600)
    until(run.pending)
    store = client._core.store
    store.command("ZADD", store.key("timers"), 0, f"{run.id} deadline")  # An hour passes.
    assert failure_of(run).code == "deadline_exceeded"

    run.retry()
    release(run)

    assert run.result(PATIENCE) == "released"
    assert [child.status for child in client.runs(parent=run.id).runs] == [Status.SUCCEEDED]


def test_events_resume_from_any_cursor_with_nothing_missed_or_repeated(local):
    def chatty(ctx: ToolContext) -> None:
        for number in range(600):
            ctx.progress(str(number))

    run = local(Agent("a", tools=[chatty], model=ScriptedModel(call("chatty"), "Done."))).submit("a", "Go.")
    live = list(run.events(timeout=PATIENCE))

    assert [event.message for event in live if event.type == "tool_progress"] == list(map(str, range(600)))
    for place in (0, 7, len(live) - 501, len(live) - 1):
        assert list(run.events(after=live[place].cursor)) == live[place + 1 :]
    with pytest.raises(InvalidInput, match="not a cursor"):
        next(run.events(after="7"))


def test_text_arrives_as_it_is_written_and_a_discarded_attempt_drops_out(local, api):
    model = ScriptedModel(["Let me look.", call("look")], Fault(kind="disconnect", text="Wrong sta"), "It is here.")

    def look() -> None: ...

    run = local(Agent("a", tools=[look], model=api(model).claude())).submit("a", "Go.")

    async def read():
        return [text async for text in AsyncRun(run).text(PATIENCE)]

    shown = ["Let me look.", "Let me look.\n\nWrong sta", "Let me look.", "Let me look.\n\nIt is here."]
    assert list(run.text(PATIENCE)) == asyncio.run(read()) == shown
