"""What an interrupted run was asked stays in its thread, and each question has an id of its own."""

import threading

from pydantic import BaseModel, SecretStr

from agentq import Agent, Context, Image
from agentq.testing import Fault, ScriptedModel, call
from tests.support.runs import echoing, last_results
from tests.support.waiting import PATIENCE, events_of, until


def texts(messages):
    return [message.text for message in messages]


def test_the_messages_of_runs_in_flight_and_in_line_stay_once_each_and_in_order(local, api):
    long = "It came broken. " * 100
    model = ScriptedModel(default="Fine.").on("My order is 17.", Fault(kind="hang", text="Let"))
    client = local(Agent("chat", model=api(model).claude()))
    client.submit("chat", "Hello.", thread="t").result(PATIENCE)
    in_flight = client.submit("chat", "My order is 17.", thread="t")
    until(lambda: events_of(in_flight, "text_delta"))
    in_line = [client.submit("chat", text, thread="t") for text in (long, "Badly.")]

    client.submit("chat", "Refund it.", thread="t", if_busy="interrupt").result(PATIENCE)

    said = ["Hello.", "Fine.", "My order is 17.", long, "Badly.", "Refund it."]
    assert texts(client.thread("t").history()) == [*said, "Fine."]
    assert texts(in_line[0].history()) == said[:4]
    assert all(text in "".join(texts(model.requests[-1].messages)) for text in said)


def test_the_message_of_a_run_that_had_started_but_not_yet_spoken_stays(local):
    reached, go_on = threading.Event(), threading.Event()

    def dawdling(ctx: Context, text: str) -> str:
        if text == "First.":
            reached.set()
            go_on.wait(PATIENCE)
        return ctx.llm.call(text).text

    client = local(Agent("chat", strategy=dawdling, model=ScriptedModel(default="Fine.")))
    client.submit("chat", "First.", thread="t")
    reached.wait(PATIENCE)

    client.submit("chat", "Second.", thread="t", if_busy="interrupt").result(PATIENCE)
    go_on.set()

    assert texts(client.thread("t").history()) == ["First.", "Second.", "Fine."]


def test_interrupts_in_a_row_keep_a_prompt_with_an_image_and_a_typed_input_but_no_secret(local):
    class Order(BaseModel):
        number: int

    class Login(BaseModel):
        password: SecretStr

    def takes_order(ctx: Context, order: Order) -> str: ...
    def takes_login(ctx: Context, login: Login) -> str: ...

    agents = Agent("chat"), Agent("order", strategy=takes_order), Agent("login", strategy=takes_login)
    client, photo = local(*agents, echoing()), Image(url="https://example.com/box.png")
    for agent, input in {"chat": ["See.", photo], "order": {"number": 17}, "login": {"password": "hush"}}.items():
        client.submit(agent, input, thread="t", if_busy="interrupt", start_at=3600)

    client.submit("echo", "Done.", thread="t", if_busy="interrupt").result(PATIENCE)

    history = client.thread("t").history()
    assert (texts(history), history[0].parts[1]) == (["See.", '{"number":17}'], photo)


def test_child_runs_that_ask_alike_each_get_their_own_answer(local):
    def confirm(ctx: Context, who: str) -> str:
        return ctx.ask(who) + ctx.ask(who)

    clerk, names = Agent("clerk", strategy=confirm), "abcde"
    model = ScriptedModel([call("clerk", input=name) for name in names], last_results)
    run, ids = local(Agent("boss", tools=[clerk.as_tool()], model=model)).submit("boss", "Go."), set()

    while len(ids) < 2 * len(names):
        item = until(run.pending)[0]
        assert item.id not in ids
        ids.add(item.id)
        run.answer(item.id, item.name)

    assert run.result(PATIENCE) == "aa | bb | cc | dd | ee"
