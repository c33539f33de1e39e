-- Runs a transition, writes what it changed, and tells its caller what to send.
local archiving = require("archiving")
local chores = require("chores")
local events = require("events")
local limits = require("limits")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")
local turns = require("turns")
local wait_index = require("wait_index")

local function save(run)
  if run.started and not records.has_ended(run) then
    local status = (run.joined or steps.is_busy(run)) and "running" or "waiting"
    if run.status ~= status then
      runs.set_status(run, status)
    end
  end
  local expiry = records.has_ended(run) and not run.revision and retention.expiry_of(run)
  records.put(run, schema.field.record(), cjson.encode(run))
  if expiry then
    retention.expire(retention.run_keys(run), expiry)
  end
end

local function list_wait(run, step)
  wait_index.update(run, step)
end

local function conclude(result, newer_format)
  if next(limits.freed) then
    turns.take()
  end
  for _, run in pairs(records.changed_runs) do
    if run.ended and archiving.covers(run) then
      archiving.settle(run)
    end
  end
  if next(limits.freed) then
    turns.take()
  end
  records.save_steps(list_wait)
  for _, run in pairs(records.changed_runs) do
    save(run)
  end
  events.announce()
  return {
    result = result,
    wakeups = steps.wakeups,
    events = events.echoed,
    chores = chores.left,
    newer_format = newer_format,
    could_not_publish = events.could_not_publish,
  }
end

return function(transition, ...)
  local succeeded, result = pcall(transition, ...)
  if succeeded then
    return conclude(result)
  end
  -- An error undoes no write, so what was done before a run in a newer format was met is concluded first.
  local newer = type(result) == "string" and string.match(result, "NEWER_FORMAT (%d+)")
  if newer then
    return conclude(nil, tonumber(newer))
  end
  -- As a table it keeps its code, such as OOM or READONLY, by which the caller knows to wait.
  error(type(result) == "string" and { err = result } or result)
end
