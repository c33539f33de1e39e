"""Redis 7.2.0 to 7.2.4 pass a script's 100000000 to a command as 1e+8. Here every round number gets an exponent."""

import hashlib

import pytest

from agentq import Agent, Budget
from agentq.store import bundling, connection
from agentq.testing import ScriptedModel
from tests.support.runs import waits_for
from tests.support.waiting import PATIENCE, events_of

WITH_EXPONENTS = """
local real = redis
local redis = {sha1hex = real.sha1hex, pcall = real.pcall, call = function(...)
  local words = {...}
  for place, word in ipairs(words) do
    if type(word) == "number" and math.abs(word) >= 10000 then words[place] = string.format("%.17e", word) end
  end
  return real.call(unpack(words))
end}
"""


@pytest.fixture(autouse=True)
def exponents(monkeypatch):
    source = WITH_EXPONENTS + bundling.program().source
    prefixed = bundling.Program(source, hashlib.sha1(source.encode()).hexdigest())
    monkeypatch.setattr(connection, "program", lambda: prefixed)


def test_budgets_top_ups_rates_and_expiries_work_with_round_numbers(local):
    rates = {"scripted": {"tokens_per_minute": 10**8}}
    client = local(Agent("a", model=ScriptedModel(default="Yes."), max_tokens=10**8), rate_limits=rates)
    first = client.submit("a", "One.", thread="t", budget=Budget(tokens=10**8))
    first.result(PATIENCE)
    batch = client.submit_many("a", ["Two.", "Three."], budget=Budget(tokens=1))
    next(batch.results(PATIENCE))
    (waiting,) = [run for run in map(batch.run, "01") if not run.status().ended]
    waits_for(waiting, "budget")

    batch.top_up(Budget(tokens=10**8))

    assert waiting.result(PATIENCE) == "Yes."
    assert [run.info().budgets[0].tokens for run in (first, waiting)] == [10**8, 10**8 + 1]
    assert {event.code for event in events_of(waiting, "step_waiting")} == {"budget"}


def test_a_cap_that_an_earlier_version_stored_with_an_exponent_is_read_and_raised(local):
    client = local(Agent("a", model=ScriptedModel("Yes.")))
    run, store = client.submit("a", "One.", budget=Budget(tokens=5), start_at=3600), client._core.store
    store.command("HSET", store.key("limit", f"budget:run:{run.id}"), "cap:tokens", "1e+8")
    assert run.info().budgets[0].tokens == 10**8

    run.top_up(Budget(tokens=10**8))

    assert run.info().budgets[0].tokens == 2 * 10**8
