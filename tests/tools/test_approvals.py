import itertools
import math
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from agentq import Agent, Context, Hooks, ToolContext, tool
from agentq.testing import ScriptedModel, call
from agentq.tools import values
from tests.support.graphs import results
from tests.support.waiting import PATIENCE, events_of, until
from tests.tools import pushing
from tests.tools.calling import texts_of


class Desk:
    """A run that makes one call, which needs approval."""

    def __init__(self, local, function, arguments, hooks=(), **options):
        self.options = {"name": "act", "approval": True} | options
        self.model = ScriptedModel(call("act", **arguments), "Done.")
        self.agent = Agent("desk", tools=[tool(function, **self.options)], model=self.model, hooks=hooks)
        self.run = local(self.agent).submit("desk", "Go.")

    def asked(self):
        found = until(lambda: self.run.pending() or self.run.status().ended)
        assert found is not True, f"nobody was asked: {self.result()}"
        return found[0]

    def approve(self, arguments=None):
        item = self.asked()
        self.run.approve(item.id, arguments)
        return item

    def deploy(self, function):
        self.asked()
        self.agent._blueprint.tools.declared["act"] = tool(function, **self.options)

    def result(self):
        assert until(lambda: self.run.pending() or self.run.status().ended) is True
        return results(self.run)[0]


@pytest.fixture
def desk(local):
    return lambda function, arguments=None, **options: Desk(local, function, arguments or {}, **options)


class Mode(Enum):
    SAFE = "safe"


class Order(BaseModel):
    sku: str = Field(alias="SKU")
    count: int = 1
    margin: int = Field(9, exclude=True)


MISSING = object()


def test_a_test_gets_validated_values_in_the_form_of_json_and_the_person_sees_them_too(desk):
    def act(
        order: Order,
        price: Decimal,
        day: date,
        key: SecretStr,
        tags: set[str],
        dry: bool = False,
        mode: Mode = Mode.SAFE,
        why: str = MISSING,
    ): ...

    seen = []
    given = {"order": {"SKU": "A", "count": "2"}, "price": 5, "day": "2030-01-07", "key": "k", "dry": "false"}
    item = desk(act, given | {"tags": list("cab")}, approval=lambda arguments: not seen.append(arguments)).asked()

    same = {"order": {"SKU": "A", "count": 2, "margin": 9}, "day": "2030-01-07", "dry": False, "mode": "safe"}
    assert seen == [same | {"tags": list("abc"), "price": Decimal(5), "key": "k", "why": MISSING}]
    assert item.arguments == same | {"tags": list("abc"), "price": "5", "key": "**********"}


async def is_large(arguments):
    return arguments["amount"] > 100


class Policy:
    async def __call__(self, context: ToolContext, arguments: dict | None = None):
        return context.agent == "desk" and arguments["amount"] > 100


def refund(amount: Annotated[int, Field(multiple_of=1)] = 500, reason: str = "none") -> str:
    return f"{amount} for {reason}"


@pytest.mark.parametrize(
    "test",
    [
        is_large,
        Policy(),
        lambda arguments: is_large(arguments),
        lambda arguments, limit=100: arguments["amount"] > limit,
        lambda ctx, arguments: ctx.call_id and arguments["amount"] > 100,
    ],
)
def test_a_test_may_be_async_or_take_the_context(desk, test):
    assert desk(refund, {"amount": "5"}, approval=test).result().text == "5 for none"
    assert desk(refund, approval=test).asked().arguments == {"amount": 500, "reason": "none"}


def test_a_call_whose_test_raises_is_not_run(start):
    (text,) = texts_of(start, [tool(refund, approval=lambda arguments: arguments["sum"])], call("refund"))

    assert text == "KeyError: 'sum'"


def test_the_model_and_the_transcript_learn_of_an_edit_and_the_result_stays_the_tools_own(desk):
    class Shout(Hooks):
        def after_tool(self, ctx, result):
            return result.text.upper()

    case = desk(refund, {"amount": 500}, hooks=Shout())
    case.approve({"amount": 73})

    assert case.result().text == "73 FOR NONE"
    for message in (case.model.requests[-1].messages[-1], case.run.history()[2]):
        assert message.tool_results and "A person changed" in message.text
        assert '{"amount":73,"reason":"none"}' in message.text


def test_values_that_are_sent_back_as_they_were_shown_are_no_edit(desk):
    case = desk(refund)
    case.approve(case.asked().arguments)

    assert (case.result().text, case.result().note) == ("500 for none", "")


def test_an_edit_of_one_value_leaves_the_others_as_they_were(desk):
    def pay(
        cents: Annotated[int, Field(le=10), AfterValidator(lambda dollars: dollars * 100)],
        key: SecretStr,
        to: str,
        memo: str = None,  # noqa: RUF013
        limit: float = math.inf,
    ) -> list:
        return [cents, key.get_secret_value(), to, memo, limit > 1e300]

    case = desk(pay, {"cents": 5, "key": "k", "to": "ann"})
    case.approve(case.asked().arguments | {"to": "bob"})

    assert case.result().text == '[500,"k","bob",null,true]'


def even(number):
    assert number % 2 == 0, "it must be even"
    return number


def split(amount: Annotated[int, AfterValidator(even)]) -> int:
    return amount // 2


def test_an_edit_that_a_validator_refuses_goes_back_to_the_person(desk):
    case = desk(split, {"amount": 500})
    first = case.approve({"amount": 73})
    second = case.approve({"amount": 74})

    assert (second.arguments, second.id != first.id) == ({"amount": 73}, True)
    assert "it must be even" in second.note
    assert case.result().text == "37" and '{"amount":74}' in case.result().note


def test_a_refused_edit_that_is_approved_as_it_is_runs_nothing_and_the_model_is_told_why(desk):
    case = desk(split, {"amount": 500})
    case.approve({"amount": 73})
    case.approve()

    assert case.result().is_error and "it must be even" in case.result().text
    assert events_of(case.run, "tool_started") == []


def other_default(branch: str, remote: str = "upstream") -> str:
    return f"{branch} to {remote}"


def other_validator(branch: Annotated[str, AfterValidator(str.upper)], remote: str = "origin") -> str:
    return f"{branch} to {remote}"


@pytest.mark.parametrize("given", [{"branch": "dev"}, {"branch": "dev", "remote": "origin"}])
@pytest.mark.parametrize(
    ("later", "text"), [(pushing.second, "dev to origin, force=True"), (other_validator, "DEV to origin")]
)
def test_an_approval_is_asked_again_if_a_deploy_changes_its_values(desk, given, later, text):
    case = desk(pushing.first, given)
    case.deploy(later)
    first = case.approve()
    second = case.asked()

    assert second.arguments != first.arguments and second.id != first.id and "asked again" in second.note
    assert events_of(case.run, "tool_started") == []
    case.approve()
    assert case.result().text == text


def test_an_edit_is_kept_when_it_is_asked_again_and_can_then_be_denied(desk):
    case = desk(pushing.first, {"branch": "dev", "remote": "origin"})
    case.deploy(other_default)
    case.approve({"branch": "fix"})

    assert case.asked().arguments == {"branch": "fix", "remote": "upstream"}
    case.run.deny(case.asked().id, "Not there.")
    assert case.result().text == "The call was not run: a person denied it. Not there."


def test_an_answer_that_is_asked_again_is_not_left_for_an_earlier_version_to_act_on(desk):
    case = desk(pushing.first, {"branch": "dev", "remote": "origin"})
    case.deploy(pushing.second)
    case.approve()
    case.asked()

    store = case.run._store
    stored = b" ".join(store.redis.hvals(store.key("run", case.run.id)))
    assert b"approval request" in stored and b'"approved":true' not in stored


def test_a_deploy_that_leaves_the_values_alone_asks_nobody_again(desk):
    def later(branch: Annotated[str, "Which one."], remote: str | None = "origin") -> str:
        return "later"

    case = desk(pushing.first, {"branch": "dev"})
    case.deploy(later)
    case.approve()

    assert case.result().text == "later"


class Line(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    tags: list[str] = Field(default_factory=list)


@dataclass
class Stamp:
    id: UUID = field(default_factory=uuid4)


@pytest.mark.parametrize("edit", [None, {"lines": [{"id": str(UUID(int=1))}], "stamp": {"id": str(UUID(int=2))}}])
def test_what_default_factories_gave_is_what_runs_in_every_attempt(desk, edit):
    today, ran = [1], []

    def book(
        ctx: ToolContext,
        lines: list[Line],
        stamp: Stamp,
        key: UUID = Field(default_factory=uuid4),  # noqa: B008
        day: int = Field(default_factory=lambda: today[0]),
    ) -> bool:
        ran.append([str(lines[0].id), str(stamp.id), str(key), day])
        assert ctx.attempt > 1
        return "tags" in lines[0].model_fields_set

    case = desk(book, {"lines": [{}], "stamp": {}}, retries=1)
    shown = case.asked().arguments | (edit or {})
    today[0] = 2
    case.approve(edit)

    assert case.result().text == "false"
    assert ran == [[shown["lines"][0]["id"], shown["stamp"]["id"], shown["key"], 1]] * 2


def test_a_validator_that_never_gives_the_same_value_does_not_ask_for_ever(desk):
    numbers = itertools.count()

    def save(name: Annotated[str, AfterValidator(lambda name: f"{name}-{next(numbers)}")]) -> int:
        return name.count("-")

    case = desk(save, {"name": "a"})
    case.approve()

    assert case.result().text == "1"


def test_a_default_that_differs_in_every_process_ends_by_running_with_the_approved_value(desk):
    def version(number):
        def stamp(at: int = number) -> int:
            return at

        return stamp

    case, shown = desk(version(0)), []
    for number in (1, 2, 3):
        case.deploy(version(number))
        shown.append(case.approve().arguments["at"])

    assert (shown, case.result().text) == ([0, 1, 2], "2")


@pytest.mark.parametrize(("later", "times"), [(pushing.first, 1), (other_default, 2), (pushing.second, 2)])
def test_an_approval_that_showed_no_defaults_stands_only_if_they_are_the_same(desk, monkeypatch, later, times):
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(values, "for_person", lambda validated, given: given)
        case = desk(pushing.first, {"branch": "dev"})
        assert case.asked().arguments == {"branch": "dev"}
    case.deploy(later)
    for _ in range(times):
        case.approve()

    assert case.result().text == later("dev")


def test_an_agent_as_a_tool_runs_with_the_input_that_was_shown(local):
    def note(ctx: Context, line: Line) -> str:
        return str(line.id)

    child = Agent("child", strategy=note).as_tool(approval=lambda arguments: not arguments["input"]["tags"])
    run = local(Agent("boss", tools=[child], model=ScriptedModel(call(child, input={}), "Done."))).submit("boss", "Go.")
    (item,) = until(run.pending)
    run.approve(item.id)

    assert results(run)[0].text == item.arguments["input"]["id"]


def test_a_deploy_between_killed_workers_asks_again_and_the_second_answer_survives_a_kill(fleet):
    (old,) = fleet.start("tests.tools.pushing")
    run = fleet.client.submit("pusher", "Go.")
    (first,) = until(run.pending)
    old.kill()
    run.approve(first.id)
    (new,) = fleet.start("tests.tools.pushing", environment={"TEST_RELEASE": "2"})
    (second,) = until(run.pending)
    new.kill()
    run.approve(second.id, second.arguments | {"force": False})
    fleet.start("tests.tools.pushing", environment={"TEST_RELEASE": "2"})

    assert second.arguments == {"branch": "dev", "remote": "origin", "force": True}
    assert run.result(PATIENCE) == "dev to origin, force=False"


def test_the_note_of_a_long_edit_is_shortened_as_a_result_is(desk):
    case = desk(refund)
    case.approve({"reason": "x" * 500_000})

    assert len(case.result().note) < 400_000 and "characters left out" in case.result().note


def pay_in_cents(
    amount: Annotated[int, AfterValidator(lambda euros: euros * 100)], to: Annotated[str, AfterValidator(str.upper)]
):
    return f"{amount} to {to}"


@pytest.mark.parametrize(("then", "text"), [(None, "40000 to A"), (400, "40000 to A"), (5, "500 to A")])
def test_an_edit_that_a_validator_converts_is_shown_before_it_runs(desk, then, text):
    run = desk(pay_in_cents, {"amount": 5, "to": "a"})
    assert run.approve({"amount": 400, "to": "A"}).arguments == {"amount": 500, "to": "A"}

    again = run.approve(then and {"amount": then, "to": "A"})
    if then == 5:
        assert run.approve().arguments["amount"] == 500

    assert (again.arguments, "validators turned the edit" in again.note) == ({"amount": 40000, "to": "A"}, True)
    assert (run.result().text, "A person changed" in run.result().note) == (text, True)


@pytest.mark.parametrize("amount", [500, 5])
def test_an_edit_that_a_validator_only_tidies_runs_at_once(desk, amount):
    run = desk(pay_in_cents, {"amount": 5, "to": "a"})

    run.approve({"amount": amount, "to": "b"})

    assert run.result().text == "500 to B"
