"""What one worker shows. test_fleet.py has the budgets that several share."""

import pytest

from agentq import Agent, App, Budget, ConfigError, Conflict, Context, InvalidInput, Message, Reply, Status, Usage
from agentq.testing import ScriptedModel, call
from tests.support.runs import failure_of, has_results, last_results, waits_for
from tests.support.waiting import PATIENCE, until

PRICES = {"scripted": {"input": 1000, "output": 1000}}


def costing(name="scripted", **usage):
    """Each reply uses 100 tokens, unless told otherwise. At PRICES that is 10 cents."""
    usage = Usage(**{"input_tokens": 10, "output_tokens": 90} | usage)
    return ScriptedModel(default=Reply(message=Message.assistant("Yes."), usage=usage), name=name)


def repeat(ctx: Context, times: int) -> int:
    return len([ctx.llm.call("Again.") for _ in range(times)])


@pytest.mark.parametrize("budget", [Budget(tokens=250), Budget(usd=0.25), Budget(tokens=10**6, usd=0.25)])
def test_a_run_that_is_out_of_budget_waits_and_a_top_up_lets_it_go_on(local, budget):
    model = costing()
    run = local(Agent("a", strategy=repeat, model=model, budget=budget), prices=PRICES).submit("a", 5)

    waits_for(run, "budget")
    (figures,) = run.info().budgets
    assert (run.status(), len(model.requests)) == (Status.WAITING, 3)
    assert (figures.tokens, figures.usd, figures.spent_tokens, figures.spent_usd) == (
        budget.tokens,
        budget.usd,
        300,
        0.3,
    )
    run.top_up(budget)

    assert (run.result(PATIENCE), len(model.requests), run.info().cost_usd) == (5, 5, pytest.approx(0.5))


def test_a_submits_budget_replaces_the_agents_and_a_top_up_must_be_in_its_measure(local):
    client = local(Agent("a", strategy=repeat, model=costing(), budget=Budget(tokens=1)))
    assert client.submit("a", 3, budget=Budget(tokens=300)).result(PATIENCE) == 3

    with pytest.raises(Conflict, match="no budget with a cap in that measure"):
        client.submit("a", 3).top_up(Budget(usd=1))


def test_a_batch_has_one_cap_for_all_its_items_and_one_top_up_frees_them_all(local):
    model = costing()
    batch = local(Agent("a", model=model)).submit_many("a", ["Go."] * 10, budget=Budget(tokens=350))
    until(lambda: [batch.counts()[status] for status in (Status.SUCCEEDED, Status.WAITING)] == [4, 6])
    assert len(model.requests) == 4

    batch.top_up(Budget(tokens=650))

    assert [item.output for item in batch.results(PATIENCE)] == ["Yes."] * 10
    assert batch.run("0").info().budgets[0].spent_tokens == 1000


def test_a_child_run_spends_its_parents_budget_and_the_parent_says_why_it_waits(local):
    model = costing()
    clerk = Agent("clerk", strategy=repeat, model=model)
    boss = Agent("boss", tools=[clerk.as_tool()], model=ScriptedModel(call("clerk", input=5), last_results))
    run = local(boss).submit("boss", "Go.", budget=Budget(tokens=200))

    waits_for(run, "budget")
    assert len(model.requests) == 2
    run.top_up(Budget(tokens=1000))

    assert run.result(PATIENCE) == "5"
    info = run.info()
    assert info.budgets[0].spent_tokens == info.usage.input_tokens + info.usage.output_tokens > 500


def test_a_child_runs_own_budget_is_topped_up_through_its_parent(local):
    clerk = Agent("clerk", strategy=repeat, model=costing(), budget=Budget(tokens=100))
    model = ScriptedModel(call("clerk", input=2)).when(has_results, last_results)
    run = local(Agent("boss", tools=[clerk.as_tool()], model=model)).submit("boss", "Go.")

    waits_for(run, "budget")
    run.top_up(Budget(tokens=100))

    assert run.result(PATIENCE) == "2"


def test_cost_counts_cache_reads_and_writes_at_their_own_prices(local):
    usage = {"input_tokens": 7000, "cache_read_tokens": 4000, "cache_write_tokens": 2000, "output_tokens": 100}
    listed, own = (Agent(name, model=costing(name, **usage)) for name in ("claude-haiku-4-5", "own"))
    client = local(listed, own, prices={"own": {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}})
    runs = [client.submit(agent.name, "Go.") for agent in (listed, own)]

    costs = [run.result(PATIENCE) and run.info().cost_usd for run in runs]

    # The library's prices for a million tokens of this model are 1, 0.10, 1.25 and 5 dollars.
    assert costs == pytest.approx([(1000 + 400 + 2500 + 500) / 1e6, (2000 + 800 + 5000 + 1000) / 1e6])


def test_an_unknown_price_is_unknown_and_a_cap_in_dollars_on_it_is_refused(local):
    def switch(ctx: Context, text: str) -> str:
        ctx.llm.model = "unlisted"
        return ctx.llm.call(text).text

    model = costing()
    client = local(Agent("a", model=costing("unlisted")), Agent("switch", strategy=switch, model=model), prices=PRICES)
    run = client.submit("a", "Go.")
    run.result(PATIENCE)

    assert run.info().cost_usd is None
    with pytest.raises(InvalidInput, match="`prices` setting"):
        client.submit("a", "Go.", budget=Budget(usd=1))
    with pytest.raises(ConfigError, match="`prices` setting"):
        App(Agent("a", model="unlisted", budget=Budget(usd=1)))
    assert failure_of(client.submit("switch", "Go.", budget=Budget(usd=1))).code == "unknown_price"
    assert model.requests == []


@pytest.mark.parametrize("amounts", [{}, {"tokens": 0}, {"usd": -1}, {"usd": float("nan")}, {"usd": "5"}])
def test_a_budget_needs_an_amount_above_zero(amounts):
    with pytest.raises(InvalidInput, match="A budget needs"):
        Budget(**amounts)
