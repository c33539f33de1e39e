"""A person reviews a plan, and the planners compress their history."""

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from agentq import Agent, ConfigError, Context, InvalidInput, ModelError, nodes
from agentq.strategies import Planner, ToolNode, model_plan, model_planner, model_reflect, planner
from agentq.testing import ScriptedModel, call
from tests.strategies.planners.parts import add, compiled, results_of, texts
from tests.support.waiting import PATIENCE, events_of, nodes_of, until

NOTED = {"note": "Noted.", "confidence": 1}
NOTES = "My notes on the conversation so far:\n\nS"


@pytest.fixture
def run_of(local):
    return lambda strategy, input, **options: local(Agent("a", strategy=strategy, **options)).submit("a", input)


def asked(run):
    return until(run.pending)[0]


class Resize(BaseModel):
    to: int
    login: SecretStr = SecretStr("hunter2")

    @field_validator("to")
    @classmethod
    def _is_allowed(cls, to):
        if to == 13:
            raise ValueError("13 is not allowed")
        return to


def plan_resize(ctx: Context, size: int, feedback: str | None = None) -> Resize | None:
    return None if size else Resize(to=int(feedback or 100))


def resize(ctx: Context, plan: Resize) -> int:
    assert plan.login.get_secret_value() == "hunter2"
    return plan.to


def test_a_plan_is_shown_sent_back_with_a_reason_and_edited_before_any_of_it_runs(run_of):
    run = run_of(planner(plan_resize, resize, review=True), 0)

    first = asked(run)
    assert (first.kind, first.name) == ("approval", "plan")
    assert first.arguments == {"plan": {"to": 100, "login": "**********"}}
    run.deny(first.id, "7")
    second = asked(run)
    assert second.arguments["plan"]["to"] == 7
    with pytest.raises(InvalidInput, match=r"arguments\.plan\.to"):
        run.approve(second.id, {"plan": {"to": "many"}})
    run.approve(second.id, {"plan": second.arguments["plan"] | {"to": 13}})
    third = asked(run)
    assert "13 is not allowed" in third.note
    run.approve(third.id, {"plan": third.arguments["plan"] | {"to": 8}})

    assert run.result(PATIENCE) == 8
    assert nodes_of(run) == ["plan", "review", "revise", "review", "execute", "replan"]
    assert texts(run.history())[0].endswith("Plan again. 7")


class Release(Planner[str, list[str]]):
    def build_plan(self, ctx: Context, state: str, previous: list[str] | None, feedback=None) -> list[str]:
        if feedback:
            return [feedback, *previous]
        if state.endswith("tested"):
            previous.append("announced")
        return ["built", "tested"] if previous is None else previous

    def execute_step(self, ctx, state, plan):
        return f"{state}, {plan.pop(0)}"

    def is_plan_completed(self, ctx, state, plan):
        return not plan


def test_a_lasting_plan_is_reviewed_only_when_it_changes_and_an_edit_may_end_it(run_of):
    run = run_of(planner(Release(), review=True), "v2")

    run.deny(asked(run).id, "linted")
    assert asked(run).arguments == {"plan": ["linted", "built", "tested"]}
    run.approve(asked(run).id)
    assert asked(run).arguments == {"plan": ["announced"]}
    run.approve(asked(run).id, {"plan": []})

    assert run.result(PATIENCE) == "v2, linted, built, tested"
    assert len(events_of(run, "asked")) == 3


def test_a_test_chooses_the_plans_that_need_a_review(run_of):
    run = run_of(planner(plan_resize, resize, review=lambda plan: plan.to > 100), 0)

    assert (run.result(PATIENCE), events_of(run, "asked")) == (100, [])


def test_an_approval_covers_only_the_value_that_was_shown(run_of):
    values = iter([1, 2, 2])

    def shifty(ctx: Context, text: str) -> int:
        return ctx.review("amount", next(values)).value

    run = run_of(shifty, "")
    run.approve(asked(run).id)
    again = asked(run)
    run.approve(again.id)

    assert (again.arguments, run.result(PATIENCE)) == ({"amount": 2}, 2)
    assert "no longer what was shown" in again.note


def test_the_model_planner_is_told_the_reason_and_follows_the_edited_plan_and_a_critics_plan_is_reviewed_too(
    local, api
):
    def plan(*steps):
        return {"goal": "g", "steps": list(steps)}

    model = ScriptedModel(
        plan("Drop it."), plan("Copy it."), "Moved.", {"reason": "r", "decision": "replan"}, plan(), "Done."
    )
    strategy = model_planner(critic=True, review=True)
    run = local(Agent("a", strategy=strategy, model=api(model).claude())).submit("a", "Tidy up.")

    run.deny(asked(run).id, "Lose nothing.")
    assert asked(run).arguments == {"plan": plan("Copy it.")}
    run.approve(asked(run).id, {"plan": plan("Move it.")})
    assert asked(run).arguments == {"plan": plan()}
    run.approve(asked(run).id)

    assert run.result(PATIENCE) == "Done."
    assert model.requests[1].messages[-1].text.endswith("Lose nothing.")
    assert model.requests[2].messages[-1].text.endswith("report its result: Move it.")


def test_the_calls_of_plan_are_sent_back_edited_or_approved_and_only_what_was_approved_runs(local, api):
    model = ScriptedModel(call(add, a=1, b=1), call(add, a=2, b=2), NOTED, call(add, a=4, b=4), NOTED, "Done.")
    agent = compiled(model_plan(), reflecting=model_reflect(), review=True, model=api(model).claude())
    run = local(agent).submit("par", "Add.")

    assert asked(run).arguments == {"plan": {"text": "", "calls": [{"name": "add", "arguments": {"a": 1, "b": 1}}]}}
    run.deny(asked(run).id, "Larger numbers.")
    with pytest.raises(InvalidInput):
        run.approve(asked(run).id, {"plan": {"calls": []}})
    run.approve(asked(run).id, {"plan": {"calls": [{"name": "add", "arguments": {"a": 3, "b": 3}}]}})
    run.approve(asked(run).id)

    state = run.result(PATIENCE)
    assert (state["answer"], state["calls_made"], state["rounds"]) == ("Done.", 2, 2)
    assert [result.text for result in results_of(run) if not result.is_error] == ["6", "8"]
    assert model.requests[1].messages[-1].tool_results[0].text.endswith("Larger numbers.")


def test_the_options_add_no_node_unless_they_are_given():
    def names(graph):
        return {node.name for node in graph.nodes} - {graph.start.name, graph.finish.name}

    assert names(planner(plan_resize, resize)) == {"plan", "execute", "replan"}
    assert names(model_planner(critic=True)) == {"plan", "next", "step", "critic", "replan", "answer"}
    assert names(compiled().graph) == {"PLAN", "ACT", "REFLECT"}
    assert names(compiled(review=True, compress_when=9).graph) == {"PLAN", "ACT", "REFLECT", "REVIEW", "COMPRESS"}


@pytest.mark.parametrize("options", [{"review": "yes"}, {"compression": nodes.WholeHistory}, {"compress_when": 0}])
def test_an_option_that_cannot_be_used_is_refused_by_name(options):
    for build in (model_planner, compiled, lambda **options: planner(plan_resize, resize, **options)):
        with pytest.raises(ConfigError, match=next(iter(options))):
            build(**options)


def summarising(*answers):
    """The model gives "S" for each summary, and otherwise the next answer."""
    left = iter(answers)

    def answer(request):
        if isinstance(given := "S" if request.messages[-1].text.startswith("Summarise") else next(left), Exception):
            raise given
        return given

    return ScriptedModel(default=answer)


def test_a_planner_compresses_before_it_plans_again(run_of):
    def think(ctx: Context, rounds: int) -> int | None:
        ctx.llm.call("Next?")
        return None if rounds == 2 else rounds + 1

    model = summarising("a", "b", "c")
    run = run_of(
        planner(think, lambda ctx, plan: plan, compress_when=lambda messages: len(messages) > 2), 0, model=model
    )

    assert run.result(PATIENCE) == 2
    assert nodes_of(run) == ["plan", "execute", "replan", "execute", "compress", "replan"]
    assert texts(model.requests[-1].messages) == ["Next?", NOTES, "Next?"]


def test_plan_act_reflect_compresses_before_plan_and_never_between_act_and_reflect(local):
    model = summarising(call(add, a=1, b=1), NOTED, "Done.")
    run = local(compiled(model_plan(), reflecting=model_reflect(), compress_when=1, model=model)).submit("par", "Add.")

    assert run.result(PATIENCE)["answer"] == "Done."
    assert nodes_of(run) == ["PLAN", "ACT", "REFLECT", "COMPRESS", "PLAN"]
    assert texts(model.requests[-1].messages)[:2] == ["Add.", NOTES]


def too_long():
    return ModelError("The prompt is too long.", "context_overflow")


def test_a_ready_node_whose_request_is_refused_as_too_long_compresses_and_asks_again(local):
    reflecting = summarising(call(add, a=1, b=1), too_long(), NOTED, "Done.")
    judged = {"reason": "r", "decision": "continue"}
    planning = summarising(
        {"goal": "g", "steps": ["1", "2"]}, "One.", too_long(), judged, "Two.", judged, too_long(), "Done."
    )
    form = nodes.WholeHistory()
    client = local(
        compiled(model_plan(), ToolNode([add]), model_reflect(), compression=form, model=reflecting),
        Agent("a", strategy=model_planner(critic=True, compression=form), model=planning),
    )

    assert client.submit("par", "Add.").result(PATIENCE)["answer"] == "Done."
    assert client.submit("a", "Count.").result(PATIENCE) == "Done."
    assert NOTES in texts(reflecting.requests[-1].messages)
    assert texts(planning.requests[4].messages)[1] == NOTES
    assert texts(planning.requests[4].messages)[2].startswith("Judge the plan")
