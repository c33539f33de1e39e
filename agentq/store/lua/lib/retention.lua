-- Which keys belong to a run, a thread or a batch, and how long they last.
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, whole = schema.key, numbers.whole
local retention = {}

-- How long an ended run is kept while there is still work to do for it.
local GRACE = 30 * 86400000

function retention.run_keys(run)
  local keys = { key.run(run.id), key.steps(run.id), key.events(run.id), key.limit(schema.limit.run_budget(run.id)) }
  if run.idempotency then
    table.insert(keys, key.idempotency(run.idempotency))
  end
  if run.space == run.id then
    table.insert(keys, key.history(run.space))
    table.insert(keys, key.texts(run.space))
  end
  return keys
end

function retention.thread_keys(space)
  return { key.thread(space), key.history(space), key.texts(space) }
end

function retention.batch_keys(id)
  return { key.batch(id), key.batch_ended(id), key.limit(schema.limit.batch_budget(id)) }
end

function retention.keep(keys)
  for _, name in ipairs(keys) do
    redis.call("PERSIST", name)
  end
end

function retention.expire(keys, time)
  for _, name in ipairs(keys) do
    redis.call("PEXPIREAT", name, whole(time))
  end
end

-- A notice that expired with its run would never give back its place under its receiver's cap.
local function is_delivering(run)
  for id in pairs(run.delivering or {}) do
    local step = records.load_step(run, id)
    if not (step and step.holds) then
      run.delivering[id] = nil
    end
  end
  return next(run.delivering or {}) ~= nil
end

-- When an ended run's keys go.
function retention.expiry_of(run)
  local is_needed = is_delivering(run) or run.closing or run.deleting
  return math.max(run.ended + run.retention, is_needed and numbers.now + GRACE or 0)
end

-- What a sweep needs to clear the indexes after the run's own keys have expired.
function retention.expiring_entry(run)
  return run.id .. " " .. schema.index.status(run.status) .. " " .. run.indexes
end

return retention
