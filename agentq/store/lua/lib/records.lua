-- Loads runs and steps once, and saves those that were changed.
local chores = require("chores")
local schema = require("schema")

local key, field = schema.key, schema.field
local records = { ROOT = "0", changed_runs = {} }

local ENDED = { succeeded = true, failed = true, cancelled = true }
local runs, steps = {}, {} -- As loaded, or false where there is none.
local changed_steps = {} -- For each run's id, the set of their ids.
local PAGE = 100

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
  records.changed_runs[run.id], runs[run.id], changed_steps[run.id] = nil, false, nil
end

-- Gives the top of a run's tree, and how many levels below it the run is.
function records.top_of(run)
  local depth, parent_run = 0, run.parent and records.find_run(run.parent)
  while parent_run do
    run, depth = parent_run, depth + 1
    parent_run = run.parent and records.find_run(run.parent)
  end
  return run, depth
end

-- The run itself if it is paused, or else the nearest above it that is. A pause raises the format of all of them.
function records.paused_over(run)
  while run and run.format >= schema.FORMAT_2 do
    if run.paused then
      return run
    end
    run = run.parent and records.find_run(run.parent)
  end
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

-- The ids of some of a run's steps, in order, and the cursor of the next page if there is one.
local function page_of_steps(run, cursor)
  local following, found = unpack(redis.call("HSCAN", key.steps(run.id), cursor or 0, "COUNT", PAGE))
  local ids, unsaved = {}, not cursor and changed_steps[run.id] or {}
  for id in pairs(unsaved) do
    table.insert(ids, id)
  end
  for place = 1, #found, 2 do
    local id = found[place]
    local address = run.id .. " " .. id
    if steps[address] == nil then
      steps[address] = cjson.decode(found[place + 1])
    end
    if not unsaved[id] then
      table.insert(ids, id)
    end
  end
  table.sort(ids)
  return ids, following ~= "0" and following or nil
end

-- Calls `act(run, step)` for each step, until the script must pause. Gives whether it got to the end.
-- `walk` is a Walk, which keeps the place. `act` gives whether it had anything to do, and may meet a step twice.
function records.walk_steps(run, walk, act)
  while not chores.must_pause() do
    local ids, following = page_of_steps(run, walk.cursor)
    for _, id in ipairs(ids) do
      local step = records.load_step(run, id)
      if chores.must_pause() then
        walk.paused = true
        return false
      elseif step and act(run, step) then
        walk.acted = true
        chores.spend(1)
      end
    end
    chores.spend(#ids / 5)
    walk.cursor = following
    if not following then
      -- During a pause, a step may have changed behind the cursor. So it goes round until it finds nothing to do.
      if not (walk.paused and walk.acted) then
        return true
      end
      walk.paused, walk.acted = nil, nil
    end
  end
  walk.paused = walk.paused or walk.cursor ~= nil
  return false
end

-- Marks a step to be saved, for a change that alters neither its run's record nor its run's status.
function records.touch_step(run, step)
  steps[records.address(run, step)] = step
  changed_steps[run.id] = changed_steps[run.id] or {}
  changed_steps[run.id][step.id] = true
  if run.ended then -- Saving it is what keeps its keys' expiry right.
    records.changed_runs[run.id] = run
  end
end

-- Marks a run, and one of its steps, to be saved.
function records.touch(run, step)
  records.changed_runs[run.id] = run
  if step then
    records.touch_step(run, step)
  end
end

function records.forget_step(run, step)
  records.touch(run, step)
  steps[records.address(run, step)] = false
end

-- `list_wait(run, step)` is first called for each that waits, or did.
function records.save_steps(list_wait)
  for run_id, ids in pairs(changed_steps) do
    for id in pairs(ids) do
      local step = steps[run_id .. " " .. id]
      if step then
        if step.reason or step.listed then
          list_wait(runs[run_id], step)
        end
        redis.call("HSET", key.steps(run_id), id, cjson.encode(step))
      else
        redis.call("HDEL", key.steps(run_id), id)
      end
    end
  end
end

-- Counts what stays in Redis for as long as the run does.
function records.weigh(run, text)
  run.bytes = (run.bytes or 0) + #text
  records.touch(run)
end

function records.save_texts(run, texts)
  for digest, text in pairs(texts) do
    if redis.call("HSETNX", key.texts(run.space), digest, text) == 1 then
      records.weigh(run, text)
    end
  end
end

return records
