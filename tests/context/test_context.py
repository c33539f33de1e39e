"""Storage, once, sleep, ask, memory and dependencies, and what a node that is entered again sees."""

import itertools
import math
import time
import uuid
from datetime import date, timedelta

import pytest
from pydantic import BaseModel, field_validator

from agentq import (
    Agent,
    Context,
    Graph,
    InvalidInput,
    Message,
    ModelError,
    RunFailed,
    Status,
    StorageKey,
    ToolCall,
    ToolContext,
    tool,
)
from agentq.testing import ScriptedModel, call, next_pending
from tests.support.graphs import failure, line, texts
from tests.support.waiting import events_of, until


class Booking(BaseModel):
    day: date

    @field_validator("day")
    @classmethod
    def _is_weekday(cls, day):
        if day.weekday() > 4:
            raise ValueError("we are closed at weekends")
        return day


MONDAY = Booking(day=date(2030, 1, 7))
BOOKING = StorageKey("booking", Booking)


def test_storage_is_typed_and_lasts_for_the_run_across_subgraphs(local):
    gone = StorageKey("gone", int)

    def write(ctx: Context, text: str) -> str:
        assert (ctx.storage.get(BOOKING), ctx.storage.contains(BOOKING)) == (None, False)
        ctx.storage.set(BOOKING, MONDAY)
        ctx.storage.set(gone, 0)
        return text

    def remove(ctx: Context, text: str) -> str:
        assert (ctx.storage.get(gone), ctx.storage.contains(gone)) == (0, True)
        ctx.storage.remove(gone)
        ctx.storage.remove(gone)
        ctx.storage.get_value(BOOKING).day = date.min
        return text

    def read(ctx: Context, text: str) -> str:
        with pytest.raises(KeyError, match="Nothing is stored under 'gone'"):
            ctx.storage.get_value(gone)
        return repr(ctx.storage.get_value(BOOKING))

    client = local(Agent("a", strategy=line(write, line(remove), read)))

    assert [client.submit("a", "", thread="t").result(60) for _ in range(2)] == [repr(MONDAY)] * 2


def test_a_value_of_the_wrong_type_is_not_stored(start):
    def write(ctx: Context, text: str) -> str:
        ctx.storage.set(BOOKING, text)
        return text

    assert "Booking" in failure(start(write, "x")).message


def test_once_runs_once_and_gives_the_same_typed_value_in_every_entry(start):
    seen, numbers = [], itertools.count()

    def book() -> Booking:
        return Booking(day=MONDAY.day + timedelta(next(numbers)))

    def work(ctx: Context, text: str) -> str:
        in_a_loop = [ctx.once("next", lambda: next(numbers)) for _ in range(2)]
        seen.append((in_a_loop, ctx.once("book", book), ctx.once("id", uuid.uuid4, output=uuid.UUID)))
        ctx.sleep(0)
        return text

    start(work, "").result(60)

    assert seen[0] == seen[1] and len(seen) == 2
    assert (seen[0][:2], type(seen[0][2])) == (([0, 1], Booking(day=date(2030, 1, 9))), uuid.UUID)


def test_a_once_that_raised_runs_again_on_a_retry(start):
    answers = [ConnectionError("down"), "sent"]

    def send():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    def work(ctx: Context, text: str) -> str:
        return ctx.once("send", send)

    assert start(line((work, {"retries": 1})), "").result(60) == "sent"


def test_a_once_whose_error_the_node_caught_does_not_run_again(start):
    effects = []

    def charge():
        effects.append("charged")
        raise ConnectionError("no answer")

    def work(ctx: Context, text: str) -> str:
        try:
            ctx.once("charge", charge)
        except ConnectionError as error:
            text = str(error)
        ctx.sleep(0)
        return text

    assert "no answer" in start(work, "").result(60)
    assert effects == ["charged"]


def test_a_context_call_inside_once_is_refused(start):
    def work(ctx: Context, text: str) -> str:
        return ctx.once("outer", lambda: ctx.llm.call(text).text)

    assert "inside another context call" in failure(start(work, "x", model=ScriptedModel("No."))).message


def test_sleep_lasts_its_time_and_passes_through_except_exception(start):
    def doze(ctx: Context, text: str) -> float:
        began = ctx.once("now", time.time)
        try:
            ctx.sleep(timedelta(milliseconds=300))
        except Exception:
            return -1
        return time.time() - began

    assert start(doze, "").result(60) >= 0.29


@pytest.mark.parametrize(
    "wait",
    [lambda ctx: ctx.sleep("5"), lambda ctx: ctx.sleep(math.nan), lambda ctx: ctx.ask("Who?", timeout="1h")],
)
def test_a_wait_whose_length_is_no_number_says_so(start, wait):
    def doze(ctx: Context, text: str) -> str:
        return wait(ctx)

    assert "Give seconds or a timedelta" in failure(start(doze, "")).message


def test_a_time_out_may_be_infinite(start):
    @tool(timeout=math.inf)
    def stock() -> int:
        return 7

    def count(ctx: Context, text: str) -> str:
        return ctx.environment.execute_tool(ToolCall(name="stock")).text

    assert start(line((count, {"timeout": math.inf})), "", tools=[stock]).result(60) == "7"


def test_sleeping_runs_hold_no_worker(local):
    def doze(ctx: Context, seconds: int) -> int:
        ctx.sleep(seconds)
        return seconds

    client = local(Agent("a", strategy=doze))
    sleepers = [client.submit("a", 3600) for _ in range(client._core.store.settings.concurrency + 1)]
    until(lambda: all(run.status() is Status.WAITING for run in sleepers), "every run waiting")

    assert client.submit("a", 0).result(60) == 0


def test_ask_gives_a_typed_answer_and_asks_again_when_a_validator_refuses_it(start):
    def book(ctx: Context, text: str) -> str:
        return repr(ctx.ask("Which day?", answer=Booking))

    run = start(book, "")
    first = next_pending(run)
    assert (first.kind, first.name, list(first.schema["properties"])) == ("question", "Which day?", ["day"])
    with pytest.raises(InvalidInput, match="day"):
        run.answer(first.id, {"day": 7})

    run.answer(first.id, {"day": "2030-01-05"})
    second = next_pending(run)
    assert "closed at weekends" in second.arguments["refused"]

    run.answer(second.id, MONDAY)
    assert run.result(60) == repr(MONDAY)


def test_an_unanswered_question_times_out_in_the_node(start):
    def wait(ctx: Context, text: str) -> str:
        try:
            return ctx.ask("Anyone?", timeout=0.05)
        except TimeoutError as error:
            ctx.sleep(0)
            return str(error)

    run = start(wait, "")

    assert run.result(60) == "Nobody answered within 0.05 s: Anyone?"
    assert ([event.timed_out for event in events_of(run, "answered")], run.pending()) == ([True], [])


def count_visits(ctx: Context, text: str) -> int:
    visits = (ctx.memory.get("visits") or 0) + 1
    ctx.memory.set("visits", visits)
    ctx.sleep(0)
    return visits


def test_memory_is_shared_by_a_tenants_runs_and_agents_and_by_no_other_tenant(local):
    client = local(Agent("a", strategy=count_visits), Agent("b", strategy=count_visits))
    visits = [("a", "acme"), ("b", "acme"), ("a", "other"), ("a", None), ("a", "None"), ("a", "acme")]

    assert [client.submit(agent, "", tenant=tenant).result(60) for agent, tenant in visits] == [1, 2, 1, 1, 1, 3]


def test_memory_holds_typed_values_and_lists_and_deletes_keys(start):
    def work(ctx: Context, text: str) -> str:
        ctx.memory.set("b", MONDAY)
        ctx.memory.set("a", [])
        before = ctx.memory.keys()
        ctx.memory.delete("a")
        return repr((before, ctx.memory.keys(), ctx.memory.get("a"), ctx.memory.get("b", Booking)))

    assert start(work, "").result(60) == repr((["a", "b"], ["b"], None, MONDAY))


def test_memory_can_live_in_the_users_own_async_store_which_a_replay_does_not_touch(start):
    log = []

    class Store:
        async def get(self, tenant, key):
            log.append(("get", tenant, key))
            return 41

        async def set(self, tenant, key, value):
            log.append(("set", key, value))

    assert start(count_visits, "", memory=Store()).result(60) == 42
    assert log == [("get", None, "visits"), ("set", "visits", 42)]


class Warehouse:
    def __len__(self):
        return 0


class Container:
    def __init__(self, found):
        self.get = {Warehouse: found}.get


@pytest.mark.parametrize("holder", [lambda found: {Warehouse: found}, Container], ids=["mapping", "container"])
def test_nodes_and_tools_get_the_runs_facts_and_the_processs_dependencies(local, holder):
    warehouse, seen = Warehouse(), []

    def look(ctx: ToolContext) -> None:
        seen.append((ctx.run_id, ctx.agent, ctx.tenant, ctx.thread, ctx.metadata, ctx.node, ctx.dependency(Warehouse)))

    def work(ctx: Context, text: str) -> None:
        ctx.environment.execute_tool(ToolCall(name="look"))
        look(ctx)

    agent = Agent("a", strategy=work, tools=[look], dependencies=holder(warehouse))
    run = local(agent).submit("a", "", tenant="acme", thread="t", metadata={"order": "17"})
    run.result(60)

    assert seen == [(run.id, "a", "acme", "t", {"order": "17"}, "execute", warehouse)] * 2


def test_a_missing_dependency_is_named_with_its_fix(start):
    def work(ctx: Context, text: str) -> str:
        return str(ctx.dependency(Warehouse))

    assert "has no Warehouse. Pass dependencies={Warehouse: ...}" in failure(start(work, "")).message


@pytest.mark.parametrize(
    ("second_entry", "difference"),
    [
        (lambda ctx: ctx.llm.call("Another prompt."), "call 1 (model) now asks for something else"),
        (lambda ctx: ctx.once("other", int), "call 1 was model and is now once"),
        (lambda ctx: None, "it ended before asking for all that it had asked for"),
    ],
)
def test_a_node_that_does_not_repeat_itself_fails_loudly_even_if_it_catches_errors(start, second_entry, difference):
    entries, model = itertools.count(), ScriptedModel(default="Hm.")

    def fickle(ctx: Context, text: str) -> str:
        if next(entries) == 0:
            ctx.llm.call(text)
            ctx.sleep(0)
        try:
            second_entry(ctx)
        except Exception:
            return "swallowed"
        return text

    error = failure(start(line((fickle, {"retries": 2})), "A prompt.", model=model))

    assert (error.code, len(model.requests), next(entries)) == ("replay_mismatch", 1, 2)
    assert difference in error.message and "inside ctx.once" in error.message


def test_a_model_error_that_the_node_caught_is_replayed(start):
    model = ScriptedModel(ModelError("Refused.", "model_refused"), "Plan B.")

    def work(ctx: Context, text: str) -> str:
        try:
            return ctx.llm.call(text).text
        except RunFailed as error:
            ctx.sleep(0)
            return f"{error.code} {ctx.llm.call('Try less.').text}"

    assert start(work, "Go.", model=model).result(60) == "model_refused Plan B."
    assert len(model.requests) == 2


def tool_loop(ctx: Context, text: str) -> str:
    reply = ctx.llm.call(text)
    while reply.tool_calls:
        reply = ctx.llm.call(Message.tool(ctx.environment.execute_tools(reply.tool_calls)))
    return reply.text


class ToolLoop:
    name = "looping"

    def execute(self, ctx: Context, text: str) -> str:
        return tool_loop(ctx, text)


@pytest.mark.parametrize(
    ("strategy", "path"), [(tool_loop, "execute"), (ToolLoop(), "execute"), (line(ToolLoop()), "looping/execute")]
)
def test_a_functional_strategy_with_ordinary_control_flow_repeats_no_call(start, api, strategy, path):
    added = []

    def add(a: int, b: int) -> int:
        added.append(a + b)
        return a + b

    model = ScriptedModel([call("add", a=1, b=2), call("add", a=2, b=2)], call("add", a=3, b=4), "Seven.")
    run = start(strategy, "Sum.", model=api(model).claude(), tools=[add])

    assert run.result(60) == "Seven."
    assert (sorted(added), len(model.requests)) == ([3, 4, 7], 3)
    assert texts(run.history()) == ["Sum.", "", "", "", "", "Seven."]
    assert [event.node for event in events_of(run, "node_started", "node_finished")] == [path, path]


def test_a_node_can_run_only_the_branches_that_it_lists(start):
    def fork(ctx: Context, text: str) -> str:
        return ctx.branch([(line(name="side"), text)])[0].output

    assert "cannot run 'side'. List it in the node's branches=" in failure(start(fork, "x")).message


def shout(text: str) -> str:
    return text.upper()


def work_out() -> int:
    return 1


def test_calls_and_branches_may_come_from_an_iterator(start):
    graph, loud = Graph("g"), Graph.of(shout)

    @graph.node(branches=[loud])
    def work(ctx: Context, text: str) -> str:
        results = ctx.environment.execute_tools(ToolCall(name="shout", arguments={"text": item}) for item in "ab")
        branches = ctx.branch((loud, item) for item in "cd")
        return "".join([*(result.text for result in results), *(branch.output for branch in branches)])

    graph.start.to(work).to(graph.finish)

    assert start(graph, "", tools=[shout]).result(60) == "ABCD"


def test_a_tool_can_be_chosen_by_the_plain_function_that_it_was_made_of(start):
    def work(ctx: Context, text: str) -> list[str]:
        ctx.llm.tools = [shout]
        return [offered.name for offered in ctx.llm.tools]

    assert start(work, "", tools=[tool(shout, name="yell"), tool(work_out)]).result(60) == ["yell"]
