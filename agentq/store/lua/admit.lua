-- Decides whether a step may call the model now, and if so reserves the call in its budgets and rate limits.
local model, wants, costs = args.model, args.wants, args.rate_costs

local run, step = held_step()
if not run then return false end
apply_progress(run, step)

local paused = redis.call('PTTL', key.pause(model))
if paused > 0 then return {code = 'model_pause', delay = paused, reason = 'the model is backing off'} end

-- Runs that have called the model go first, then new runs, then batch items: each kind waits in a line of its own,
-- and the later kinds may use less of the second's worth of calls that can go out at once.
local rank = run.usage and 0 or run.priority
local burst = 1000 - 50 * rank

-- Each measure holds the time until which the rate is used up.
local rate, used_until, free_at, longest = key.rate(model), {}, now, 0
for measure, cost in pairs(costs) do
  used_until[measure] = math.max(tonumber(redis.call('HGET', rate, measure) or 0), now)
  free_at, longest = math.max(free_at, used_until[measure] - burst), math.max(longest, cost)
end
if longest > 0 then
  -- Those who wait are spaced out, so that they do not all come back at once. If none has come back for a while,
  -- they were cancelled, and their places are free.
  local line = redis.call('HMGET', rate, 'line:' .. rank, 'next_by:' .. rank)
  local line_end = now < tonumber(line[2] or 0) and tonumber(line[1]) or 0
  local turn = math.max(free_at, line_end)
  redis.call('HSET', rate, 'line:' .. rank, free_at > now and turn + longest or line_end,
    'next_by:' .. rank, free_at + longest + 2000)
  redis.call('PEXPIRE', rate, math.ceil(free_at - now + longest) + 600000)
  if free_at > now then return {code = 'rate_limit', delay = math.ceil(turn - now), reason = "the model's rate limit"} end
end

for id in pairs(run.budgets or {}) do release(step, id) end
if acquire(step, budget_wants(run, wants)) then return {over_budget = true} end

for measure, cost in pairs(costs) do redis.call('HSET', rate, measure, used_until[measure] + cost) end
return {admitted = true}
