-- Decides whether a step may call the model now, and if so reserves the call in its budgets and rate limits.
local commits = require("commits")
local limits = require("limits")
local numbers = require("numbers")
local runs = require("runs")
local schema = require("schema")

local key, field, now = schema.key, schema.field, numbers.now

-- How long a call must wait for the model's rate, and for each measure the time until which the rate is used up.
local function wait_for_rate(run, rate, costs)
  -- Runs that have called the model go first, then new runs, then batch items: each rank waits in a line of its own,
  -- and the later ranks may use less of the second's worth of calls that can go out at once.
  local rank = run.usage and 0 or run.priority
  local burst = 1000 - 50 * rank
  local used_until, free_at, longest = {}, now, 0
  for measure, cost in pairs(costs) do
    used_until[measure] = math.max(tonumber(redis.call("HGET", rate, field.used_until(measure)) or 0), now)
    free_at, longest = math.max(free_at, used_until[measure] - burst), math.max(longest, cost)
  end
  if longest == 0 then
    return 0, used_until
  end
  -- Those who wait are spaced out, so that they do not all come back at once. If none has come back for a while,
  -- they were cancelled, and their places are free.
  local line_end, next_by = unpack(redis.call("HMGET", rate, field.line_end(rank), field.next_by(rank)))
  line_end = now < tonumber(next_by or 0) and tonumber(line_end) or 0
  local turn, must_wait = math.max(free_at, line_end), free_at > now
  line_end, next_by = must_wait and turn + longest or line_end, free_at + longest + 2000
  redis.call("HSET", rate, field.line_end(rank), line_end, field.next_by(rank), next_by)
  redis.call("PEXPIRE", rate, numbers.whole(math.ceil(free_at - now + longest) + 600000))
  return must_wait and math.ceil(turn - now) or 0, used_until
end

return function(commit, texts, model, wants, rate_costs)
  local run, step = commits.target(commit)
  if not run then
    return { outcome = "refused" }
  end
  commits.apply(run, step, commit.progress, texts)
  for id in pairs(run.budgets or {}) do
    if not limits.is_open_budget(id) then
      runs.fail_as_evicted(run, "This run's budget")
      return { outcome = "refused" }
    end
  end

  local paused = redis.call("PTTL", key.pause(model))
  if paused > 0 then
    return { outcome = "model_pause", delay = paused }
  end
  local delay, used_until = wait_for_rate(run, key.rate(model), rate_costs)
  if delay > 0 then
    return { outcome = "rate_limit", delay = delay }
  end
  commits.release_budgets(run, step)
  if limits.reserve(step, limits.budget_wants(run, wants)) then
    return { outcome = "budget" }
  end
  for measure, cost in pairs(rate_costs) do
    redis.call("HSET", key.rate(model), field.used_until(measure), used_until[measure] + cost)
  end
  return { outcome = "admitted" }
end
