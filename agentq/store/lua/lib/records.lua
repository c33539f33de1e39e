-- Loads runs and steps once, and saves those that were changed.
local schema = require("schema")

local key, field = schema.key, schema.field
local records = { ROOT = "0", changed_runs = {} }

local ENDED = { succeeded = true, failed = true, cancelled = true }
local runs, steps = {}, {} -- As loaded, or false where there is none.
local changed_steps = {} -- The run of each, by address.

local function decoded(text)
  return text and cjson.decode(text)
end

function records.has_ended(run)
  return ENDED[run.status]
end

function records.get(run, name)
  return redis.call("HGET", key.run(run.id), name) or nil
end

function records.put(run, name, value)
  redis.call("HSET", key.run(run.id), name, value)
end

-- For a run in a newer format it gives nil, and that format.
function records.find_run(id)
  if runs[id] == nil then
    runs[id] = decoded(redis.call("HGET", key.run(id), field.record()))
  end
  local run = runs[id]
  if run and run.format > schema.FORMAT then
    return nil, run.format
  end
  return run or nil
end

-- Ends the script, and tells its caller why. See `transition`.
function records.refuse_format(format)
  error("NEWER_FORMAT " .. format)
end

function records.load_run(id)
  local run, newer = records.find_run(id)
  if newer then
    records.refuse_format(newer)
  end
  return run
end

function records.add_run(run)
  runs[run.id] = run
end

function records.forget_run(run)
  records.changed_runs[run.id], runs[run.id] = nil, false
end

function records.top_of(run)
  local parent_run = run.parent and records.find_run(run.parent)
  return parent_run and records.top_of(parent_run) or run
end

-- How leases, timers, lanes and lines refer to a step.
function records.address(run, step)
  return run.id .. " " .. step.id
end

function records.load_step(run, id)
  local address = run.id .. " " .. id
  if steps[address] == nil then
    steps[address] = decoded(redis.call("HGET", key.steps(run.id), id))
  end
  return steps[address] or nil
end

-- Gives the run and the step at an address, and the run's format if that is a newer one.
function records.find_step(address)
  local run_id, step_id = string.match(address, "^(%S+) (%S+)$")
  local run, newer = records.find_run(run_id)
  return run, run and records.load_step(run, step_id), newer
end

function records.all_steps(run)
  local ids, found = {}, {}
  for _, id in ipairs(redis.call("HKEYS", key.steps(run.id))) do
    ids[id] = true
  end
  for address, owner in pairs(changed_steps) do
    if owner == run then
      ids[string.sub(address, #run.id + 2)] = true
    end
  end
  for id in pairs(ids) do
    found[#found + 1] = records.load_step(run, id)
  end
  table.sort(found, function(one, other)
    return one.id < other.id
  end)
  return found
end

-- Marks a run, and one of its steps, to be saved.
function records.touch(run, step)
  records.changed_runs[run.id] = run
  if step then
    local address = records.address(run, step)
    steps[address], changed_steps[address] = step, run
  end
end

function records.forget_step(run, step)
  records.touch(run, step)
  steps[records.address(run, step)] = false
end

function records.save_steps()
  for address, run in pairs(changed_steps) do
    local step, id = steps[address], string.sub(address, #run.id + 2)
    if step then
      redis.call("HSET", key.steps(run.id), id, cjson.encode(step))
    else
      redis.call("HDEL", key.steps(run.id), id)
    end
  end
end

function records.save_texts(run, texts)
  for digest, text in pairs(texts) do
    redis.call("HSETNX", key.texts(run.space), digest, text)
  end
end

return records
