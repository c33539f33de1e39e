import asyncio
import json
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr, create_model, model_validator

from agentq import Agent, Context, Graph, Hooks, InvalidInput, StorageKey, ToolCall, ToolContext
from agentq.client import submission
from agentq.store.steps import Committer
from agentq.testing import ScriptedModel, next_pending
from tests.support import values
from tests.support.graphs import failure, line, results
from tests.support.runs import waits_for
from tests.support.values import MODELS, VALUES, Animal, Login, Mail, No, Subject, Yes, anatomy, dog
from tests.support.waiting import until


def named(value):
    return repr(anatomy(value))


def carrying(name, kind, make):
    """An agent that gives a value back, and what each place on its way saw."""
    seen, key = {}, StorageKey("kept", kind)
    inner = Graph("inner", input=kind, output=kind)
    inner.start.to(inner.node(lambda value: value, name="pass", input=kind, output=kind)).to(inner.finish)

    def first(ctx: Context, text: str):
        ctx.storage.set(key, make())
        return make()

    def second(ctx: Context, value):
        seen["input"], seen["storage"] = named(value), named(ctx.storage.get(key))
        typed, untyped = ctx.once("typed", make, output=kind), ctx.once("untyped", lambda: make())
        seen["branch"] = named(ctx.branch([(inner, make())])[0].output)
        seen["typed once"], seen["untyped once"] = named(typed), named(untyped)
        return value

    def look(value):
        seen["edge"] = named(value)
        return True

    graph = Graph("carry", input=str, output=kind)
    later = graph.node(second, input=kind, output=kind, branches=[inner])
    graph.start.to(graph.node(first, output=kind)).to(later).to(graph.finish, when=look)
    return Agent(name, strategy=graph), seen


def test_a_value_is_the_same_in_every_place_on_its_way(local):
    built = {name: carrying(f"a{number}", *VALUES[name]) for number, name in enumerate(VALUES)}
    client = local(*(agent for agent, _ in built.values()))
    runs = {name: client.submit(agent.name, "x", output=VALUES[name][0]) for name, (agent, _) in built.items()}

    for name, (_, seen) in built.items():
        output, expected = named(runs[name].result(60)), named(VALUES[name][1]())
        places = ["input", "storage", "branch", "typed once", "untyped once", "edge"]
        assert (output, seen) == (expected, dict.fromkeys(places, expected)), name
        json.dumps(client.get(runs[name].id).result(), allow_nan=False)


def test_a_model_from_a_client_is_the_same_as_an_input_an_answer_and_a_memory(local):
    def receiver(name, kind):
        def receive(ctx: Context, value: kind) -> list[str]:
            ctx.memory.set(name, value)
            return [named(value), named(ctx.ask("Again?", answer=kind)), repr(ctx.memory.get(name, kind))]

        return Agent(name, strategy=receive)

    client = local(*(receiver(f"a{number}", kind) for number, (kind, _) in enumerate(MODELS.values())))
    for number, (name, (_, make)) in enumerate(MODELS.items()):
        run = client.submit(f"a{number}", make())
        run.answer(next_pending(run).id, make())
        assert run.result(60) == [named(make()), named(make()), repr(make())], name


def test_a_secret_reaches_the_node_and_nothing_that_people_are_shown(local):
    def sign_in(ctx: Context, login: Login) -> Login:
        ctx.memory.set("login", login)
        assert ctx.memory.get("login") == {"password": login.password}
        return ctx.memory.get("login", Login)

    client = local(Agent("a", strategy=sign_in))
    secret = SecretStr("correct horse battery")
    theirs = create_model("Theirs", password=(SecretStr, ...))
    for input in (Login(password=secret), {"password": secret}, theirs(password=secret)):
        run = client.submit("a", input, output=Login, thread="t")
        assert run.result(60).password == secret
        assert client.get(run.id, output=dict).result() == {"password": "**********"}
        assert "horse" not in json.dumps(run.export())


def test_a_client_with_classes_of_its_own_is_validated_like_any_other(local):
    def echo(ctx: Context, mail: Mail) -> Animal:
        return dog().model_copy(update={"name": mail.subject})

    mail, animal = create_model("Mail", subject=(str, ...)), create_model("Animal", name=(str, ...))

    run = local(Agent("a", strategy=echo)).submit("a", mail(subject="hello"), output=animal)

    assert run.result(60) == animal(name="Re: hello")


def test_what_no_type_describes_in_an_input_is_json_as_at_every_other_door(start):
    def look(ctx: Context, given: dict[str, Any]) -> str:
        return repr(given)

    assert start(look, {"on": date(2030, 1, 7), "pet": Animal(name="Tom")}).result(60) == repr(
        {"on": "2030-01-07", "pet": {"name": "Tom"}}
    )


def test_an_input_that_cannot_be_sent_names_its_field(start):
    with pytest.raises(InvalidInput, match="not UTF-8") as refusal:
        start(line(input=Any, output=Any), {"files": [b"\xff"]})

    assert refusal.value.field == "input.files.0"


def test_a_batch_and_a_fork_carry_their_values_too(local):
    def vote(mail: Mail) -> Yes | No:
        return No(note=mail.subject)

    client = local(Agent("a", strategy=line(vote, input=Mail, output=Yes | No)))
    (item,) = client.submit_many("a", [Mail(subject="one")], output=Yes | No).results(60)
    fork = client.get(item.run_id, output=Yes | No).fork("1", input=Mail(subject="two"))

    assert (item.output, fork.result(60)) == (No(note="Re: one"), No(note="Re: two"))


def test_a_child_agent_validates_its_input_once(start):
    def read(ctx: Context, both: tuple[Mail, values.Refund]) -> str:
        return f"{both[0].subject} {both[1].cents}"

    call = ToolCall(name="child", arguments={"input": [{"subject": "hello"}, {"amountCents": 5}]})
    run = start(None, "x", model=ScriptedModel(call, "done"), tools=[Agent("child", strategy=read).as_tool()])

    assert [result.text for result in results(run)] == ["Re: hello 5"]


def test_the_validator_of_an_annotation_is_applied_once_to_a_value_that_is_passed_on(start):
    class Watch(Hooks):
        def before_node(self, ctx, value):
            return value

    def maybe(subject: Subject) -> Subject | None:
        return subject

    def same(subject: Subject) -> Subject:
        return subject

    graph = Graph("g", input=Subject, output=Subject)
    first = graph.start.to(graph.node(maybe))
    first.on(str).to(graph.add(line(same, input=Subject, output=Subject))).to(graph.finish)

    assert start(graph, "hello", hooks=Watch()).result(60) == "Re: hello"


def test_a_value_is_validated_where_its_type_changes_or_a_hook_makes_it(start):
    loud = Annotated[str, AfterValidator(str.upper)]

    class Sign(Hooks):
        def after_run(self, ctx, output):
            return f"{output}, ann"

    def count(text: loud) -> str:
        return f"{text.isupper()}"

    assert start(line(count, output=loud), "a", hooks=Sign()).result(60) == "TRUE, ANN"


def test_once_gives_what_its_function_gave_whatever_kind_of_function_it_is(start):
    def typed(name: str) -> Animal:
        return {"name": name}

    async def later() -> date:
        return date(2030, 1, 7)

    def pending() -> asyncio.Future[date]:
        return later()

    def unresolved() -> "Missing":  # noqa: F821
        return (1,)

    class Maker:
        def __call__(self) -> Animal:
            return {"name": "Tom"}

    functions = [lambda: UUID(int=1), partial(typed, "Tom"), Maker(), later, lambda: later(), pending, unresolved, set]
    entries = []

    def work(ctx: Context, text: str) -> str:
        entries.append([ctx.once("any", function) for function in [*functions, datetime.now]])
        ctx.sleep(0)
        return text

    start(work, "x").result(60)

    tom, day = Animal(name="Tom"), date(2030, 1, 7)
    assert entries[0] == entries[1]
    assert (entries[1][:-1], type(entries[1][-1])) == ([UUID(int=1), tom, tom, day, day, day, (1,), set()], datetime)


def test_a_function_whose_result_cannot_be_stored_is_not_called_again_by_a_retry(start):
    calls = []

    def work(ctx: Context, text: str) -> str:
        return ctx.once("charge", lambda: calls.append(1) or {"receipt": object()})

    error = failure(start(line((work, {"retries": 2})), "x"))

    assert ("once('charge') cannot be stored: receipt: " in error.message, calls) == (True, [1])


def test_a_memory_store_may_be_empty_and_give_any_iterable_of_keys(start):
    class Shelf(dict):
        def set(self, tenant, key, value):
            self[key] = value

        def keys(self, tenant):
            return iter(self)

    def work(ctx: Context, text: str) -> list[str]:
        ctx.memory.set("pet", Animal(name="Tom"))
        return ctx.memory.keys()

    shelf = Shelf()

    assert (start(work, "x", memory=shelf).result(60), shelf) == (["pet"], {"pet": {"name": "Tom"}})


def retried(run):
    return [event for event in run.events(follow=False) if event.type == "step_retried"]


@pytest.mark.parametrize("error", [KeyError("currency"), SystemExit("currency")])
@pytest.mark.parametrize("place", ["node", "dispatcher"])
def test_a_validator_that_raises_on_stored_data_holds_the_run_until_it_is_mended(start, place, error):
    broken = []

    class Order(BaseModel):
        @model_validator(mode="before")
        @classmethod
        def upgrade(cls, data):
            if broken:
                raise error
            return data

    def review(ctx: Context, order: Order) -> str:
        return ctx.ask("Send it?") if place == "node" else "yes"

    run = start(line(review, input=Order), {}, interrupt_before=["review"] if place == "dispatcher" else [])
    id = next_pending(run).id
    broken.append(True)
    run.answer(id, "yes") if place == "node" else run.resume()

    assert f"no longer a valid Order: {type(error).__name__}" in waits_for(run, "currency")
    broken.clear()
    assert (run.result(60), retried(run)) == ("yes", [])


def test_a_validator_that_raises_on_a_new_input_fails_the_run_with_its_error(start):
    def work(ctx: Context, order: Annotated[dict, AfterValidator(lambda order: order["currency"])]) -> str:
        return "done"

    error = failure(start(work, {}))

    assert (error.code, "KeyError: 'currency'" in error.message) == ("invalid_input", True)


def test_a_value_from_an_edge_that_cannot_be_stored_names_the_node_and_the_field(start):
    graph = Graph("g", input=str, output=str)
    graph.start.transform(lambda text: {"a": b"\xff"}).to(graph.node(str, name="n", input=dict, output=str)).to(
        graph.finish
    )

    error = failure(start(graph, "x"))

    assert (error.code, "The input of 'n' cannot be stored: a: " in error.message) == ("invalid_output", True)


@pytest.mark.parametrize(
    "act",
    [
        lambda ctx: ctx.ask("half \ud83d"),
        lambda ctx: ctx.llm.append("half \ud83d"),
        lambda ctx: setattr(ctx.llm, "system", "half \ud83d"),
        lambda ctx: ctx.memory.set("half", "\ud83d"),
        lambda ctx: ctx.environment.execute_tool(ToolCall(id="\ud83d", name="absent")),
    ],
    ids=["question", "history", "system prompt", "memory", "tool call"],
)
def test_text_that_a_node_cannot_commit_fails_the_run_as_itself(start, act):
    def work(ctx: Context, text: str) -> str:
        act(ctx)
        return text

    run = start(work, "x")

    assert ("surrogate" in failure(run).message, retried(run)) == (True, [])


def test_a_tool_whose_commit_cannot_be_encoded_fails_the_run_and_does_not_run_again(start, monkeypatch):
    calls, finish = [], Committer.finish

    def fetch(ctx: ToolContext) -> str:
        calls.append(1)
        monkeypatch.setattr(Committer, "finish", lambda self, progress, *rest: finish(self, progress, [object()]))
        return "page"

    run = start(None, "x", model=ScriptedModel(ToolCall(name="fetch"), "done"), tools=[fetch])
    error = failure(run)

    assert (error.code, "has no JSON form" in error.message, calls, retried(run)) == ("invalid_output", True, [1], [])


def test_a_notice_with_data_of_the_wrong_shape_is_given_up_and_the_run_stands(local):
    client = local(Agent("a", strategy=line()))
    run = client.get(submission.submit(client._core.store, "a", "x", {}, target={"no": "kind"}))

    (problem,) = until(lambda: [event for event in run.events(follow=False) if event.type == "problem_reported"])

    assert ("KeyError: 'kind'" in problem.message, run.result(60)) == (True, "x")


def test_a_dispatcher_with_a_cursor_of_the_wrong_shape_fails_the_run(local):
    client = local(Agent("a", strategy=line((str, {"name": "n", "input": str, "output": str})), interrupt_before=["n"]))
    run, store = client.submit("a", "x"), client._core.store
    next_pending(run)
    store.command("HSET", store.key("run", run.id), "input:0", '{"phase": "sideways"}')
    run.resume()

    assert (failure(run).code, retried(run)) == ("unreadable", [])
