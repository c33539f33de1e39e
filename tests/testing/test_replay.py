import json
import uuid
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from agentq import Agent, App, Context, Fallback, Hooks, InvalidInput, ModelError, RunFailed, tool
from agentq.testing import ScriptedModel, call, next_pending, replay
from tests.support.runs import failure_of, has_results, last_results
from tests.support.waiting import PATIENCE, until


class Tally(BaseModel):
    count: int


def exported(run):
    until(lambda: run.status().ended)
    return json.loads(json.dumps(run.export()))


class Shop:
    """A clerk that looks an order up, has a child agent check it, and refunds it once a person approves."""

    def __init__(self):
        self.ran = []

    def app(self, model, checker=None, system="Help.\nBe kind.", check="Check.", **options):
        @tool
        def look_up(order: str) -> str:
            self.ran.append(order)
            return f"{order} cost {uuid.uuid4().hex}"

        @tool(approval=True, at_most_once=True)
        def refund(amount: int) -> str:
            self.ran.append(amount)
            return f"refunded {amount}"

        class Signed(Hooks):
            def after_tool(self, ctx, result):
                return f"{result.text}!"

        child = Agent("checker", system=check, tools=[look_up], model=checker or model)
        tools = [look_up, refund, child.as_tool()]
        return App(Agent("clerk", system=system, tools=tools, model=model, **{"hooks": Signed()} | options))


@pytest.fixture(scope="module")
def shop():
    shop = Shop()
    first = [call("look_up", order="A"), call("look_up", order="B"), call("checker", input="Is A fine?")]
    model = ScriptedModel(first, call("refund", amount=90), call("refund", amount=5), last_results)
    checker = ScriptedModel(call("look_up", order="A"), last_results)
    with shop.app(model, checker).local() as client:
        run = client.submit("clerk", "Refund A.")
        run.deny(next_pending(run).id, "Too much.")
        run.approve(until(run.pending)[0].id, {"amount": 4})
        shop.export = exported(run)
    shop.ran.clear()
    return shop


def test_a_replay_gives_the_output_and_calls_no_model_and_no_tool(shop, tmp_path):
    model = ScriptedModel()
    (path := tmp_path / "run.json").write_text(json.dumps(shop.export))

    assert replay(shop.app(model), shop.export) == replay(shop.app("claude-sonnet-5-6"), path) == "refunded 4!"
    assert model.requests == shop.ran == []


class Doubling(Hooks):
    def before_tool(self, ctx, call):
        return call.model_copy(update={"arguments": {"order": "BB"}}) if call.arguments.get("order") == "B" else call


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"system": "Help.\nBe curt."}, ["'clerk'", "model call 1", '-  "Be kind."', '+  "Be curt."']),
        ({"check": "Verify."}, ["'checker'", '-system: "Check."', '+system: "Verify."']),
        ({"max_tokens": 99}, ["+max_tokens: 99"]),
        ({"hooks": Doubling()}, ["tool call that differs from step 2.2", '+  order: "BB"']),
    ],
)
def test_a_replay_fails_with_a_diff_at_the_first_request_that_differs(shop, change, said):
    with pytest.raises(AssertionError) as caught:
        replay(shop.app(ScriptedModel(), **change), shop.export)

    assert [words for words in said if words not in str(caught.value)] == []


def chat(times, **options):
    def talk(ctx: Context, text: str) -> str:
        try:
            return " ".join(ctx.llm.call(text).text for _ in range(times))
        except Exception:
            return "caught"

    return Agent("chat", strategy=talk, **{"model": ScriptedModel(default="Yes.")} | options)


def test_a_call_more_or_less_or_another_model_fails_even_in_a_node_that_catches_everything(local):
    export = exported(local(chat(2, model=ScriptedModel(default="Yes.", name="small"))).submit("chat", "Hi."))

    for agent, said in [
        (chat(3), "makes a model call that the recorded run did not"),
        (chat(1), "ended without .* model call 2"),
        (chat(2, model="large"), r'\+model: "large"'),
    ]:
        with pytest.raises(AssertionError, match=said):
            replay(agent, export)


def test_a_turn_of_a_thread_and_a_fork_are_replayed_from_where_they_began(local):
    agent = chat(1, system=lambda ctx: f"{ctx.tenant} {ctx.thread} {ctx.metadata} {ctx.run_id}")
    client, options = local(agent), {"thread": "t", "tenant": "acme", "metadata": {"a": "b"}}
    client.submit("chat", "One. " * 200, **options)
    second = client.submit("chat", "Two.", **options)
    export = exported(second)

    assert replay(agent, export) == replay(agent, exported(second.fork("1", input="Three.", model="other"))) == "Yes."


def test_once_memory_questions_sleeps_interrupts_and_secrets_are_replayed(local):
    charged = []

    def work(ctx: Context, text: str) -> Tally:
        now = ctx.once("now", lambda: charged.append(1) or datetime.now(UTC))
        ctx.memory.set("visits", visits := (ctx.memory.get("visits") or 0) + 1)
        ctx.sleep(pause)
        try:
            ctx.ask("Quick?", timeout=0.01)
        except TimeoutError:
            count = ctx.ask("How many?", answer=int) if visits > 1 else 0
        return ctx.llm.call(f"{now.isoformat()} {visits} {count} {ctx.secrets['key']}", output=Tally)

    pause = 0
    agent = Agent("job", strategy=work, model=ScriptedModel("?", default=Tally(count=3)), interrupt_before=["execute"])
    client = local(agent)
    for _ in range(2):
        run = client.submit("job", "", secrets={"key": "the real key"})
        run.resume(next_pending(run).id)
        until(lambda run=run: run.status().ended or [item for item in run.pending() if item.name == "How many?"])
    run.answer(run.pending()[0].id, 7)

    export, pause = exported(run), 3600

    assert replay(agent, export, secrets={"key": "any other"}) == Tally(count=3) and len(charged) == 2


def test_children_with_the_same_request_get_their_own_replies_and_answers(local):
    def guess(ctx: Context, text: str) -> str:
        if text == "bad":
            raise RunFailed("It is bad.")
        return ctx.llm.call(text).text + ctx.ask("Sure?")

    def gather(ctx: Context, text: str) -> list[str]:
        outputs = [item.output for item in ctx.map(child, [text] * 4)]
        try:
            ctx.run(child, "bad")
        except RunFailed as error:
            return [*outputs, ctx.llm.call(error.message).text]

    child = Agent("guess", strategy=guess, model=ScriptedModel(*"abcd"))
    app = App(Agent("gather", strategy=gather, model=ScriptedModel("Oh.")), child)
    run = local(*app.agents.values()).submit("gather", "Guess.")
    for number in range(4):
        run.answer(until(run.pending)[0].id, str(number))

    assert replay(app, exported(run)) == run.result()


def test_a_run_that_fell_back_failed_and_was_retried_replays_as_it_ended(local):
    down = ScriptedModel(default=ModelError("Down.", transient=True), name="first")
    spare = ScriptedModel("?", "??", "???", ModelError("Refused."), ValueError(), Tally(count=1), name="spare")

    def work(ctx: Context, text: str) -> int:
        return ctx.llm.call(text, output=Tally).count

    child = Agent("count", model=Fallback(down, spare), strategy=work)
    run = local(child).submit("count", "Count.")
    for code in ("invalid_output", "model_error", "node_failed"):
        assert failure_of(run).code == code
        with pytest.raises(RunFailed) as caught:
            replay(child, exported(run))
        assert caught.value.code == code
        run.retry()

    assert replay(child, exported(run)) == 1


def test_a_parent_that_was_retried_after_its_child_failed_replays_both_children(local):
    child = Agent("child", model=ScriptedModel(ModelError("Refused."), "Fine."))

    def work(ctx: Context, text: str) -> str:
        return ctx.run(child, text)

    parent = Agent("parent", strategy=work)
    failure_of(run := local(parent, child).submit("parent", "Go."))
    run.retry()

    assert replay([parent, child], exported(run)) == "Fine."


def test_steers_and_a_handoff_are_replayed(local):
    @tool(approval=True)
    def book() -> str:
        return "booked"

    billing = Agent("billing", model=ScriptedModel("Paid."))
    model = ScriptedModel(call(book), lambda request: call(request.tools[-1].name))
    triage = Agent("triage", tools=[book], handoffs=[billing], model=model)
    run = (client := local(triage)).submit("triage", "Book it.", thread="t")
    id = next_pending(run).id
    steer = client.submit("triage", "For three.", thread="t", if_busy="steer")
    run.approve(id)

    assert replay(triage, exported(run)) == "Paid."
    assert run.model_calls()[1].request.messages[-1].text == "For three."
    with pytest.raises(InvalidInput, match=f"joined the run {run.id}"):
        replay(triage, exported(steer))


def test_files_are_given_to_a_replay(local, tmp_path):
    def work(ctx: Context, name: str) -> str:
        return ctx.llm.call(ctx.files.read(name).decode()).text

    agent = Agent("job", model=ScriptedModel("Ok."), strategy=work)
    run = local(agent, files_url=str(tmp_path)).submit("job", "a.txt", files={"a.txt": b"Alpha"})

    assert replay(agent, exported(run), files={"a.txt": run.files.read("a.txt")}) == "Ok."
    with pytest.raises(AssertionError, match="Beta"):
        replay(agent, exported(run), files={"a.txt": b"Beta"})


def test_a_replay_that_differs_without_the_runs_files_says_to_pass_them(local, tmp_path):
    def work(ctx: Context, unused: str) -> str:
        return ctx.llm.call(f"There are {len(ctx.files.list())}.").text

    agent = Agent("job", model=ScriptedModel("Ok."), strategy=work)
    run = local(agent, files_url=str(tmp_path)).submit("job", "", files={"a.txt": b"Alpha"})

    with pytest.raises(AssertionError, match="pass files="):
        replay(agent, exported(run))


def test_a_replay_says_where_the_record_of_an_unfinished_run_ends(local):
    model = ScriptedModel(default=call("refund", amount=1)).when(has_results, last_results)
    run = local(*(app := Shop().app(model)).agents.values()).submit("clerk", "Go.")
    next_pending(run)
    run.cancel()

    with pytest.raises(AssertionError, match="answer from a person beyond the end of the record"):
        replay(app, exported(run), timeout=PATIENCE)


@pytest.mark.parametrize("export", [{}, {"record": 1}, '{"id": 1}', None])
def test_what_is_no_export_is_refused(export):
    with pytest.raises(InvalidInput, match=r"run.export\(\)"):
        replay(chat(1), export)
