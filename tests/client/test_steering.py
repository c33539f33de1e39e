import random
import threading
import time
from collections import Counter
from dataclasses import replace

import pytest
from pydantic import BaseModel

from agentq import Agent, Context, Graph, Hooks, InvalidInput, ModelError, RunCancelled, Status, nodes, tool
from agentq.core import limits
from agentq.strategies import single_run, single_run_with_history_compression
from agentq.testing import ScriptedModel, call
from tests.support.runs import echoing, failure_of, release
from tests.support.waiting import PATIENCE, events_of, until


@tool(approval=True)
def book() -> str:
    return "booked"


def steer(client, text, agent="chat", **options):
    return client.submit(agent, text, thread="t", if_busy="steer", **options)


def said(messages):
    return [message.text for message in messages if message.text]


def waiting(client):
    run = client.submit("chat", "Book it.", thread="t")
    until(run.pending)
    return run


def go_on(run):
    run.approve(until(run.pending)[0].id)


def test_steers_join_the_run_at_its_next_request_and_end_with_it(local, api):
    model = ScriptedModel(call(book), "Booked for three, on Friday.")
    client = local(Agent("chat", tools=[book], model=api(model).claude()))
    run = waiting(client)
    first, withdrawn, second = (steer(client, text) for text in ("For three.", "Never mind.", "On Friday."))
    withdrawn.cancel()
    assert said(client.thread("t").history(live=True)) == ["Book it.", "For three.", "On Friday."]

    go_on(run)

    assert list(second.text(PATIENCE))[-1] == first.result(PATIENCE) == run.result() == "Booked for three, on Friday."
    assert said(client.thread("t").history()) == ["Book it.", "For three.", "On Friday.", run.result()]
    assert (len(model.requests), "On Friday." in model.requests[1].messages[-1].text) == (2, True)
    assert [(event.steer, said(event.messages)) for event in events_of(run, "steered")] == [
        (first.id, ["For three."]),
        (second.id, ["On Friday."]),
    ]
    assert (first.info().joined, first.info().model_calls, first.history()) == (run.id, 0, run.history())
    assert next(second.events(children=True)).steer == second.id


def test_steers_that_miss_the_last_request_are_answered_together_in_the_next_turn(local):
    late = []

    def answer(request):
        late.extend(steer(client, text) for text in ("2", "3"))
        return "One."

    client = local(Agent("chat", model=ScriptedModel(answer, "Two and three.")))

    assert steer(client, "1").result(PATIENCE) == "One."
    assert [run.result(PATIENCE) for run in late] == ["Two and three."] * 2
    assert said(client.thread("t").history()) == ["1", "One.", "2", "3", "Two and three."]


class Answer(BaseModel):
    seen: int


def test_a_node_with_several_calls_takes_steers_between_them_and_replays_them(local):
    def strategy(ctx: Context, text: str) -> Answer:
        ctx.llm.call(text)
        with ctx.llm.read_session() as aside:
            aside.call("aside")
        answer = ctx.llm.call("Count.", output=Answer)
        ctx.ask("Go on?")
        return answer

    def first(request):
        steers.append(steer(client, "steer", output=Answer))
        return "First."

    model, steers = ScriptedModel(first, "Aside.", lambda request: {"seen": len(request.messages)}), []
    client = local(Agent("chat", strategy=strategy, model=model))
    run = client.submit("chat", "Go.", thread="t")
    until(run.pending)
    assert (steers[0].status(), steers[0].info().waiting_for) == (Status.RUNNING, run.info().waiting_for)
    release(steers[0])

    assert steers[0].result(PATIENCE) == Answer(seen=4)
    assert said(run.history()) == ["Go.", "First.", "Count.", "steer", '{"seen":4}']


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_steer_that_has_not_joined_outlives_the_run(local, ending):
    def fail(request):
        steers.append(steer(client, "Still there?"))
        if ending == "cancelled":
            client.get(client.threads().threads[0].active_run).cancel()
        raise ModelError("No.")

    client, steers = local(Agent("chat", model=ScriptedModel(fail, "Yes."))), []
    run = client.submit("chat", "Hi.", thread="t")

    assert (until(lambda: steers)[0].result(PATIENCE), run.status()) == ("Yes.", ending)
    assert said(client.thread("t").history()).count("Still there?") == 1


def test_a_steer_that_has_joined_fails_with_the_run_stays_in_the_thread_and_is_retried_with_it(local):
    model = ScriptedModel(call(book), ModelError("Busy.", transient=True, retry_after=0.01), ModelError("No."), "Done.")
    client = local(Agent("chat", tools=[book], model=model))
    run = waiting(client)
    joined = steer(client, "For three.")
    go_on(run)

    assert failure_of(joined).code == failure_of(run).code
    assert said(client.thread("t").history()) == ["Book it.", "For three."]
    joined.retry()
    assert joined.result(PATIENCE) == run.result() == "Done."
    assert [said(request.messages).count("For three.") for request in model.requests] == [0, 1, 1, 1]


def test_cancelling_a_steer_that_has_joined_stops_the_run_and_keeps_the_message(local):
    ended = []

    class Tidy(Hooks):
        def on_end(self, ctx, status):
            ended.append(ctx.run_id)

    client = local(Agent("chat", tools=[book], hooks=Tidy(), model=ScriptedModel(default=call(book))))
    run = waiting(client)
    joined = steer(client, "For three.")
    go_on(run)
    until(joined.pending)

    joined.pause()
    assert (joined.info().paused, run.info().paused) == (True, True)
    assert joined.cancel() is Status.CANCELLED
    with pytest.raises(RunCancelled):
        run.result(PATIENCE)
    assert (said(client.thread("t").history()), until(lambda: ended)) == (["Book it.", "For three."], [run.id])


def test_a_steer_stays_in_the_history_when_a_hook_rescues_the_node_that_took_it(local):
    class Rescue(Hooks):
        def on_node_error(self, ctx, error):
            return "Rescued."

    def strategy(ctx: Context, text: str) -> str:
        ctx.ask("Go on?")
        return ctx.llm.call(text).text

    client = local(Agent("chat", strategy=strategy, hooks=Rescue(), model=ScriptedModel(ModelError("No."))))
    run = waiting(client)
    joined = steer(client, "For three.")
    release(run)

    assert joined.result(PATIENCE) == "Rescued."
    assert said(client.thread("t").history()) == ["Book it.", "For three."]


def test_what_cannot_join_takes_a_turn_of_its_own(local):
    client = local(Agent("chat", tools=[book], model=ScriptedModel(call(book), default="Yes.")), echoing())
    run = waiting(client)
    other = steer(client, "for another agent", "echo")
    many = [steer(client, str(number)) for number in range(limits.STEERS + 2)]
    with pytest.raises(InvalidInput, match="start_at"):
        steer(client, "Later.", start_at=60)
    go_on(run)

    assert (other.result(PATIENCE), {run.result(PATIENCE) for run in many}) == ("for another agent", {"Yes."})
    assert [text for text in said(client.thread("t").history()) if text.isdigit()] == list(map(str, range(len(many))))


def test_steers_that_race_the_ends_of_runs_each_reach_the_model_once(local):
    model = ScriptedModel(default=lambda request: time.sleep(random.random() / 50) or "Yes.")
    client, sent = local(Agent("chat", model=model)), []

    def send(name):
        for number in range(12):
            sent.append(steer(client, f"{name}{number}"))
            time.sleep(random.random() / 20)

    senders = [threading.Thread(target=send, args=name) for name in "abc"]
    [sender.start() for sender in senders]
    [sender.join() for sender in senders]

    assert {run.result(PATIENCE) for run in sent} == {"Yes."}
    asked = Counter(message.text for message in model.requests[-1].messages if message.role == "user")
    assert asked == {f"{name}{number}": 1 for name in "abc" for number in range(12)}


def test_a_steer_does_not_cost_the_reply_that_a_message_batch_is_making(local, api):
    server = api(ScriptedModel("One.", "Two."), hold_batches=True)
    client = local(Agent("chat", model=replace(server.claude(), batch=True)), message_batch_seconds=0.05)
    run = steer(client, "1")
    until(lambda: server.batches)
    late = steer(client, "2")
    server.hold_batches = False
    server.batches[0].end()

    assert (run.result(PATIENCE), late.result(PATIENCE), len(server.batches)) == ("One.", "Two.", 2)


def test_a_paused_steer_does_not_join(local):
    client = local(Agent("chat", tools=[book], model=ScriptedModel(call(book), "One.", "Two.")))
    run = waiting(client)
    paused = steer(client, "Not yet.")
    paused.pause()
    go_on(run)

    assert (run.result(PATIENCE), paused.info().joined) == ("One.", None)
    paused.resume()
    assert paused.result(PATIENCE) == "Two."


def test_a_steer_stays_when_the_node_adopts_a_branch_that_began_before_it(local):
    draft = single_run()

    def pick(ctx: Context, text: str) -> str:
        (drafted,) = ctx.branch([(draft, text)])
        ctx.ask("Go on?")
        ctx.llm.call("Is it good?")
        ctx.adopt(drafted)
        ctx.sleep(0.01)
        return ctx.llm.call("Send it.").text

    graph = Graph("chat", input=str, output=str)
    graph.start.to(graph.node(pick, branches=[draft])).to(graph.finish)
    client = local(Agent("chat", strategy=graph, model=ScriptedModel("Draft.", "Yes.", "Sent.")))
    run = waiting(client)
    joined = steer(client, "For three.")
    release(run)

    assert joined.result(PATIENCE) == "Sent."
    assert said(client.thread("t").history()) == ["Book it.", "Draft.", "For three.", "Send it.", "Sent."]


def test_compression_keeps_the_request_in_hand_with_its_steers(local):
    def too_long(messages):
        return "On Friday." in said(messages)

    def look() -> str:
        return "free"

    model = ScriptedModel("Hello.", call(book), call("look"), "A summary.", "Done.")
    strategy = single_run_with_history_compression(nodes.LastMessages(1), when=too_long)
    client = local(Agent("chat", strategy=strategy, tools=[book, look], model=model))
    steer(client, "Hi.").result(PATIENCE)
    run = waiting(client)
    steers = [steer(client, text) for text in ("For three.", "On Friday.")]
    go_on(run)

    assert steers[0].result(PATIENCE) == "Done."
    assert said(model.requests[-1].messages)[2:] == ["Book it.", "For three.", "On Friday."]
    assert said(client.thread("t").history()).count("For three.") == 1


def test_a_steers_deadline_ends_only_its_wait_to_join(local):
    client = local(Agent("chat", tools=[book], model=ScriptedModel(call(book), call(book), "Done.")))
    run = waiting(client)
    joined = steer(client, "For three.", deadline=3)
    go_on(run)
    until(lambda: joined.info().joined and run.pending())

    assert failure_of(steer(client, "Too late.", deadline=3)).code == "deadline_exceeded"
    go_on(run)
    assert (joined.result(PATIENCE), "Too late." in said(client.thread("t").history())) == ("Done.", False)
