import threading

import pytest
from pydantic import BaseModel

from agentq import Agent, App, ConfigError, Context, RunFailed, StorageKey
from agentq.strategies import parallel_fold, parallel_map, parallel_select, single_run
from agentq.testing import ScriptedModel, call
from tests.strategies.kit import add, chain, said
from tests.support.waiting import nodes_of, until

WHO = StorageKey("who", str)


def before(ctx: Context, text: str) -> str:
    ctx.storage.set(WHO, "before")
    ctx.llm.append("before")
    return text


def after(ctx: Context, text: str) -> list:
    return [text, ctx.storage.get(WHO), said(ctx.history)]


def branch(name):
    def work(ctx: Context, text: str) -> str:
        seen = f"{name} got {text} after {ctx.storage.get(WHO)} and {len(ctx.history)}"
        ctx.storage.set(WHO, name)
        ctx.llm.append(name)
        return seen

    return chain(work, name=name)


def test_a_select_adopts_the_winners_context_and_nothing_of_its_own_model_call(start):
    async def judge(ctx: Context, outputs: list[str]) -> int:
        return await ctx.llm.acall(f"Pick one of {len(outputs)}.", output=int)

    best = parallel_select("best", [branch("a"), branch("b"), branch("c")], judge)

    run = start(chain(before, best, after, output=list), ScriptedModel("1"), "x")

    assert run.result(60) == ["b got x after before and 1", "b", ["before", "b"]]
    assert said(run.history()) == ["before", "b"]


def test_a_fold_keeps_the_context_from_before_the_fork(start):
    joined = parallel_fold("both", [branch("a"), branch("b")], "; ".join, output=str)

    run = start(chain(before, joined, after, output=list), ScriptedModel(), "x")

    assert run.result(60) == ["a got x after before and 1; b got x after before and 1", "before", ["before"]]


def test_branches_run_at_once_and_their_results_keep_the_declared_order(start):
    submitted, runs = threading.Event(), []

    def slow(text: str) -> str:
        submitted.wait(60)
        until(lambda: "fork/quick/execute" in nodes_of(runs[0]))
        return "slow"

    def quick(text: str) -> int:
        return 1

    runs.append(start(parallel_fold("main", [slow, quick], list, output=list), ScriptedModel()))
    submitted.set()

    assert runs[0].result(90) == ["slow", 1]


def test_one_strategy_listed_three_times_is_a_best_of_three(start):
    writer = single_run()
    longest = parallel_select("best", [writer] * 3, lambda texts: texts.index(max(texts, key=len)))

    run = start(longest, ScriptedModel("a", "ccc", "bb"))

    assert (run.result(60), said(run.history())) == ("ccc", ["Go.", "ccc"])


class Yes(BaseModel):
    why: str


class No(BaseModel):
    why: str


def test_outputs_of_two_types_with_the_same_json_stay_apart(start):
    def yes(text: str) -> Yes:
        return Yes(why=text)

    def no(text: str) -> No:
        return No(why=text)

    def kinds(votes):
        return [type(vote).__name__ for vote in votes]

    assert start(parallel_fold("vote", [yes, no], kinds, output=list), ScriptedModel()).result(60) == ["Yes", "No"]
    second = parallel_select("vote", [yes, no], lambda votes: kinds(votes).index("No"))
    assert start(second, ScriptedModel()).result(60) == {"why": "Go."}


def test_a_map_runs_a_branch_with_its_own_conversation_for_each_item(start):
    def answer(request):
        first, *rest = said(request.messages)
        return f"{first}{rest[-1]}" if rest else call(add, a=int(first), b=1)

    run = start(parallel_map("each", single_run()), ScriptedModel(default=answer), ["3", "1", "3"], tools=[add])

    assert run.result(60) == ["3=4", "1=2", "3=4"]
    assert run.history() == []
    assert start.client.submit("agent", []).result(60) == []


def test_a_failed_branch_fails_the_run_and_a_retry_repeats_no_finished_branch(start):
    tried = []

    def halve(number: int) -> int:
        tried.append(number)
        if number == 3 and tried.count(3) == 1:
            until(lambda: runs and len(nodes_of(runs[0])) == 2)
            raise ValueError("odd")
        return number // 2

    runs = []
    runs.append(run := start(parallel_map("each", halve), ScriptedModel(), [2, 3, 4]))
    with pytest.raises(RunFailed, match=r"fork/halve/execute.*odd"):
        run.result(90)
    run.retry()

    assert (run.result(60), sorted(tried)) == ([1, 1, 2], [2, 3, 3, 4])


@pytest.mark.parametrize(("choice", "problem"), [(2, "index from 0 to 1"), (-1, "gave -1"), ("1", "gave a str")])
def test_a_select_that_gives_no_index_fails_the_run(start, choice, problem):
    with pytest.raises(RunFailed, match=problem):
        start(parallel_select("best", [branch("a"), branch("b")], lambda texts: choice), ScriptedModel()).result(60)


def test_no_branches_or_two_of_one_name_are_refused_before_anything_runs():
    with pytest.raises(ConfigError, match="at least one"):
        parallel_fold("none", [], len, output=int)
    with pytest.raises(ConfigError, match="same name"):
        App(Agent("twins", strategy=parallel_fold("twins", [branch("a"), branch("a")], len, output=int)))
