-- Decides whether a step may call the model now, and if so reserves the call in its budgets and rate limits.
local commits = require("commits")
local health = require("health")
local limits = require("limits")
local lines = require("lines")
local rates = require("rates")
local runs = require("runs")
local schema = require("schema")
local windows = require("windows")

-- A second's worth of calls can go out at once. Each class leaves a part of that to the one before it.
local BURST, BURST_FOR_NEW_RUNS, BURST_FOR_BATCHES = 1000, 850, 700
-- A call need not stand in a line of so few groups, if its own is not among them.
local FEW_GROUPS = 8

local function burst_for(run, has_had_turn)
  if has_had_turn then
    return BURST
  end
  return windows.batch_of(run) and BURST_FOR_BATCHES or run.usage and BURST or BURST_FOR_NEW_RUNS
end

local function must_stand_in_line(run, step, gate)
  local groups = lines.length(gate)
  return groups > 0 and (groups > FEW_GROUPS or windows.batch_of(run) or lines.leader(lines.group_of(run, step, gate)))
end

return function(commit, texts, model, wants, rate_costs, heeds_health)
  local run, step = commits.target(commit)
  if not run then
    return { outcome = "refused" }
  end
  commits.apply(run, step, commit.progress, texts)
  for id in pairs(run.budgets or {}) do
    if not limits.is_open_budget(id) then
      runs.fail_as_evicted(run, "This run's budget")
      return { outcome = "refused" }
    elseif limits.fails_its_steps(id) then
      return { outcome = "spent" }
    end
  end

  local paused = rates.paused_for(model)
  if paused > 0 then
    return { outcome = "model_pause", delay = paused }
  end
  local down_for = heeds_health ~= nil and health.down_for(model) or nil
  if down_for and down_for > 0 and heeds_health then
    return { outcome = "model_down", delay = down_for }
  end
  local gate = heeds_health and schema.limit.model_or_another(model) or schema.limit.model(model)
  local debts, debt
  if next(rate_costs) then
    debts, debt = rates.debts(model)
    local has_had_turn = step.passed == gate
    local delay = math.max(math.ceil(debt - burst_for(run, has_had_turn)), 0)
    if delay > 0 or (not has_had_turn and must_stand_in_line(run, step, gate)) then
      return { outcome = "rate_limit", delay = delay }
    end
  end
  commits.release_budgets(run, step)
  local budget_wants = limits.budget_wants(run, wants)
  if limits.find_full(budget_wants) then
    return { outcome = "budget" }
  end
  limits.reserve(step, budget_wants)
  if debts then
    rates.charge(model, debts, rate_costs)
  end
  step.passed = nil
  if down_for then
    health.begin_trial(model)
  end
  return { outcome = "admitted", was_down = down_for ~= nil }
end
