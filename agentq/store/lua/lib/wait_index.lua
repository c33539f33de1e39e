-- Lists runs by what they wait for. An entry is a step's address, scored by the sequence number of the run that it
-- lists, so nothing needs counting. Version 0.1 ends waits and leaves their entries, so readers check each one.
local deploys = require("deploys")
local records = require("records")
local schema = require("schema")

local key = schema.key
local wait_index = {}

-- Every step of a backlog waits for a worker, and a pause is listed once for its whole tree.
local UNLISTED = { worker = true, batch_window = true, paused = true }
-- Version 0.1 stores only a sentence.
local OLD_REASONS = {
  ["^a sleep$"] = "sleep",
  ["^its start time$"] = "start_time",
  ["^no room in the budget"] = "budget",
  ["^held for code that fits"] = "held",
}

local function code_of(run, step)
  if step.kind == "notice" or records.has_ended(run) then
    return nil
  elseif deploys.is_held(step) then
    return "held"
  elseif step.state ~= "waiting" then
    return step.state == "blocked" and step.child and "child_run" or nil
  elseif step.ask then
    return "person"
  elseif step.wait_code then
    return not UNLISTED[step.wait_code] and step.wait_code or nil
  end
  for pattern, code in pairs(OLD_REASONS) do
    if string.find(step.reason or "", pattern) then
      return code
    end
  end
end

-- A tenant has its own index, so that its inbox costs the same however much waits for the others.
local function change(command, run, code, ...)
  redis.call(command, key.index(schema.index.waiting(code, "all")), ...)
  local tenant = run.tenant and string.match(" " .. run.indexes, " (tenant:%x+)")
  if tenant then
    redis.call(command, key.index(schema.index.waiting(code, tenant)), ...)
  end
end

-- A person answers through the top run, whichever descendant asks.
local function listed_run(run, step)
  return step.top and records.find_run(step.top) or run
end

function wait_index.remove(run, step)
  change("ZREM", run, step.listed, records.address(run, step))
  step.listed = nil
end

-- For a step that is about to be saved.
function wait_index.update(run, step)
  local code = code_of(run, step)
  if step.listed and step.listed ~= code then
    wait_index.remove(run, step)
  end
  if code then
    change("ZADD", run, code, listed_run(run, step).sequence, records.address(run, step))
    step.listed = code
  end
end

function wait_index.add_pause(run)
  change("ZADD", run, "paused", run.sequence, run.id .. " pause")
end

function wait_index.remove_pause(run)
  change("ZREM", run, "paused", run.id .. " pause")
end

-- The run that an entry lists, or nil if its wait is over. For a run in a newer format it gives nil, and that format.
function wait_index.find(address, code)
  local run, step, newer = records.find_step(address)
  if code == "paused" then
    return run and run.paused and run or nil, newer
  end
  return step and code_of(run, step) == code and listed_run(run, step) or nil, newer
end

return wait_index
