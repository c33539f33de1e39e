"""What a step that is entered again must get back."""

import os
import subprocess
import uuid
from typing import Any

import pytest
from pydantic import BaseModel, Field, ValidationError

from agentq import Agent, Context, Graph, Hooks, Message, ModelError, Reply, RunFailed, StorageKey, tool
from agentq.testing import ScriptedModel, call, next_pending


def one_node(function, **options):
    graph = Graph("g", input=str, output=Any)
    graph.start.to(graph.node(function)).to(graph.finish)
    return Agent("a", strategy=graph, **options)


def told(request):
    return request.messages[-1].tool_results[0].text


class Ticket(BaseModel):
    text: str
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_a_denied_call_does_not_run_when_its_approval_rule_changes_its_mind(local):
    limit, paid = [10], []

    @tool(approval=lambda arguments: arguments["amount"] > limit[0])
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    run = local(Agent("a", tools=[pay], model=ScriptedModel(call(pay, amount=50), told))).submit("a", "go")
    asked = next_pending(run)
    limit[0] = 100
    run.deny(asked.id, "No.")
    assert "denied" in run.result(60)
    assert paid == []


def test_a_child_run_may_have_an_input_with_a_generated_default(local):
    graph = Graph("helper", input=Ticket, output=str)
    graph.start.transform(lambda ticket: ticket.text.upper()).to(graph.finish)
    helper = Agent("helper", strategy=graph).as_tool()
    boss = Agent("boss", tools=[helper], model=ScriptedModel(call(helper, input={"text": "hi"}), told))
    assert local(boss).submit("boss", "go").result(60) == "HI"


@pytest.mark.parametrize(
    ("kind", "fail"),
    [
        (KeyError, lambda: {}["sku"]),
        (ValidationError, lambda: Ticket.model_validate({})),
        (subprocess.CalledProcessError, lambda: subprocess.run(["false"], check=True)),
        (FileNotFoundError, lambda: os.stat("/nowhere")),
    ],
)
def test_a_caught_error_comes_back_with_its_class_and_its_text(local, kind, fail):
    def work(ctx: Context, text: str) -> str:
        try:
            ctx.once("try", fail)
        except kind as error:
            text = ctx.llm.call(f"It failed: {error} {getattr(error, 'errno', '')}").text
        ctx.sleep(0)
        return text

    assert local(one_node(work, model=ScriptedModel("sorry"))).submit("a", "go").result(60) == "sorry"


class Unprintable(Exception):
    def __str__(self):
        raise AttributeError


def test_a_caught_group_comes_back_with_its_members_and_each_with_its_arguments(local):
    seen = []

    def fail():
        raise ExceptionGroup("both", [KeyError("sku"), ExceptionGroup("inner", [Unprintable(404, "gone")])])

    def work(ctx: Context, text: str) -> str:
        try:
            ctx.once("try", fail)
        except* (KeyError, Unprintable) as group:
            missing, inner = group.exceptions
            seen.append((group.message, missing.args, inner.exceptions[0].args))
        ctx.sleep(0)
        return text

    assert local(one_node(work)).submit("a", "go").result(60) == "go"
    assert seen == [("both", ("sku",), (404, "gone"))] * 2


def test_a_caught_memory_error_is_raised_again_on_entry(local):
    class Flaky:
        calls = 0

        def get(self, tenant, key):
            self.calls += 1
            if self.calls == 1:
                raise ConnectionError("down")
            return "a name"

    def work(ctx: Context, text: str) -> str:
        try:
            name = ctx.memory.get("name")
        except ConnectionError:
            name = "stranger"
        text = ctx.llm.call(f"Greet {name}").text
        ctx.sleep(0)
        return text

    assert local(one_node(work, model=ScriptedModel("hi"), memory=Flaky())).submit("a", "go").result(60) == "hi"


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_a_value_too_deep_to_read_back_ends_the_run(local):
    def work(ctx: Context, text: str) -> Any:
        return nested(199)

    with pytest.raises(RunFailed):
        local(one_node(work), lease_seconds=1).submit("a", "go").result(60)


def test_a_retry_asks_again_after_invalid_output(local):
    agent = Agent("a", output=Ticket, model=ScriptedModel("no", "no", "no", {"text": "yes"}))
    run = local(agent).submit("a", "go")
    with pytest.raises(RunFailed):
        run.result(60)
    run.retry()
    assert run.result(60)["text"] == "yes"


def test_text_of_a_call_that_failed_is_discarded(local):
    def work(ctx: Context, text: str) -> str:
        try:
            return ctx.llm.call(text).text
        except ModelError:
            return ctx.llm.call("Be brief.").text

    cut = Reply(message=Message.assistant("A long ans"), stop_reason="max_tokens")
    run = local(one_node(work, model=ScriptedModel(cut, "Short."))).submit("a", "go")
    assert list(run.text(60))[-1] == "Short."


def test_a_branch_may_take_a_set_whose_order_differs_between_workers(fleet):
    (first,) = fleet.start("tests.apps.nesting", environment={"PYTHONHASHSEED": "1"})
    run = fleet.client.submit("tags", "a b c d e f")
    asked = next_pending(run)
    first.kill()
    fleet.start("tests.apps.nesting", environment={"PYTHONHASHSEED": "2"})
    run.answer(asked.id, "yes")
    assert run.result(40) == 6


@pytest.mark.parametrize(
    "change", [lambda ctx: ctx.storage.set(StorageKey("n", int), 1), lambda ctx: ctx.llm.append("Hi")]
)
def test_a_change_to_the_context_inside_once_is_refused_since_a_later_entry_would_lose_it(local, change):
    def work(ctx: Context, text: str) -> None:
        ctx.once("change", lambda: change(ctx))

    with pytest.raises(RunFailed, match="make the change after it"):
        local(one_node(work)).submit("a", "go").result(60)


def test_what_a_rescued_node_said_stays_out_of_its_thread(local):
    class Rescue(Hooks):
        def on_node_error(self, ctx, error):
            return "rescued"

    def work(ctx: Context, text: str) -> str:
        reply = ctx.llm.call(text)
        if text == "second":
            raise ValueError(text)
        return reply.text

    client = local(one_node(work, model=ScriptedModel("one", "two"), hooks=Rescue()))

    assert [client.submit("a", text, thread="t").result(60) for text in ("first", "second")] == ["one", "rescued"]
    assert [message.text for message in client.thread("t").history()] == ["first", "one"]
