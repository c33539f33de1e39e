-- Budgets and concurrency caps. A limit has a cap on one or more measures, and there is room in it while
-- what was spent and what steps hold stay under every cap. So it is passed by one step's amount at most.

local freed = {}  -- limits whose line may now move

local function has_room(id)
  for _, measure in ipairs({'steps', 'tokens', 'microdollars'}) do
    local figures = redis.call('HMGET', key.limit(id), 'cap:' .. measure, 'spent:' .. measure, 'held:' .. measure)
    if figures[1] and (figures[2] or 0) + (figures[3] or 0) >= tonumber(figures[1]) then return false end
  end
  return true
end

local function release(step, id)
  local amounts = step.holds and step.holds[id]
  if not amounts then return end
  for measure, amount in pairs(amounts) do redis.call('HINCRBY', key.limit(id), 'held:' .. measure, 0 - amount) end
  step.holds[id], freed[id] = nil, true
end

local function release_all(step)
  for id in pairs(step.holds or {}) do release(step, id) end
  step.holds = nil
end

-- Takes all of `wants` (amounts by limit) or none. Gives the limit that has no room, if any.
local function acquire(step, wants)
  for id in pairs(wants) do
    if not has_room(id) then return id end
  end
  for id, amounts in pairs(wants) do
    for measure, amount in pairs(amounts) do redis.call('HINCRBY', key.limit(id), 'held:' .. measure, amount) end
    step.holds = step.holds or {}
    step.holds[id] = amounts
  end
end

local function budget_wants(run, amounts)
  local wants = {}
  for id in pairs(amounts and run.budgets or {}) do wants[id] = amounts end
  return wants
end

-- What a step needs before it is sent, so that a capped step waits here and not in front of other work.
local function wants_of(run, step)
  if step.kind == 'notice' then return {} end
  local wants = budget_wants(run, step.wants)
  for _, caps in ipairs({run.caps or {}, step.caps or {}}) do
    for id, cap in pairs(caps) do
      redis.call('HSET', key.limit(id), 'cap:steps', cap)
      wants[id], freed[id] = {steps = 1}, true
    end
  end
  return wants
end

local function open_budget(id, caps)
  for measure, cap in pairs(caps) do redis.call('HSETNX', key.limit(id), 'cap:' .. measure, cap) end
end
