-- Decides whether a step may call the model now, and if so reserves the call in its budgets and rate limits.
local model, wants, costs = args.model, args.wants, args.rate_costs
local BURST = 1000

local run, step = held_step()
if not run then return false end
apply_progress(run, step)

local paused = redis.call('PTTL', key.pause(model))
if paused > 0 then return {delay = paused, reason = 'the model is backing off'} end

-- Each measure holds the time until which the rate is used up.
local rate, used_until, free_at, longest = key.rate(model), {}, now, 0
for measure, cost in pairs(costs) do
  used_until[measure] = math.max(tonumber(redis.call('HGET', rate, measure) or 0), now)
  free_at, longest = math.max(free_at, used_until[measure] - BURST), math.max(longest, cost)
end
if free_at > now then
  -- Those who wait are spaced out, so that they do not all come back at once.
  local turn = math.max(free_at, tonumber(redis.call('HGET', rate, 'line') or 0))
  redis.call('HSET', rate, 'line', turn + longest)
  return {delay = math.ceil(turn - now), reason = "the model's rate limit"}
end

for id in pairs(run.budgets or {}) do release(step, id) end
if acquire(step, budget_wants(run, wants)) then return {over_budget = true} end

for measure, cost in pairs(costs) do redis.call('HSET', rate, measure, used_until[measure] + cost) end
if longest > 0 then redis.call('PEXPIRE', rate, math.ceil(longest) + 600000) end
return {admitted = true}
