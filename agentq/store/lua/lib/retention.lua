-- Which keys belong to a run, a thread or a batch, and how long they last.
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, whole = schema.key, numbers.whole
local retention = {}

-- How long an ended run is kept while there is still work to do for it.
local GRACE = 30 * 86400000

local function add_keys(keys, templates, id)
  for _, template in ipairs(templates) do
    table.insert(keys, key.named(string.format(template, id)))
  end
  return keys
end

-- All but its idempotency key.
function retention.own_keys(run)
  local keys = add_keys({}, schema.RUN_KEYS, run.id)
  return run.space == run.id and add_keys(keys, schema.SPACE_KEYS, run.id) or keys
end

function retention.run_keys(run)
  local keys, name = retention.own_keys(run), run.idempotency and key.idempotency(run.idempotency)
  -- An archived run outlasts its idempotency key, which may then name another.
  if name and (not run.revision or redis.call("GET", name) == run.id) then
    table.insert(keys, name)
  end
  return keys
end

function retention.thread_keys(space)
  return add_keys(add_keys({}, schema.THREAD_KEYS, space), schema.SPACE_KEYS, space)
end

function retention.batch_keys(id)
  return add_keys({}, schema.BATCH_KEYS, id)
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

-- A thread with no unfinished run expires, unless the archive still needs it.
function retention.release_thread(space)
  if redis.call("EXISTS", key.thread_line(space), key.thread_unarchived(space)) == 0 then
    local kept_until = redis.call("HGET", key.thread(space), schema.field.kept_until())
    retention.expire(retention.thread_keys(space), tonumber(kept_until or 0))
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
  local is_needed = is_delivering(run) or run.owed_end_hooks or run.closing or run.deleting
  return math.max(run.ended + run.retention, is_needed and numbers.now + GRACE or 0)
end

-- What a sweep needs to clear the indexes after the run's own keys have expired.
function retention.expiring_entry(run)
  return run.id .. " " .. schema.index.status(run.status) .. " " .. run.indexes
end

return retention
