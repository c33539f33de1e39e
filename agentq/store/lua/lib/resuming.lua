-- Goes on with the work that earlier scripts left. See `chores`.
local child_runs = require("child_runs")
local batches = require("batches")
local chores = require("chores")
local deletion = require("deletion")
local fan_outs = require("fan_outs")
local formats = require("formats")
local interrupts = require("interrupts")
local journal = require("journal")
local numbers = require("numbers")
local pauses = require("pauses")
local records = require("records")
local retries = require("retries")
local runs = require("runs")
local schema = require("schema")

local key, now = schema.key, numbers.now
local resuming = {}

local PAGE = 100
local LEFT_FOR_NEWER_CODE = 10000

local function on_run(act)
  return function(id)
    local run = records.load_run(id)
    return run and act(run)
  end
end

local KINDS = {
  close = on_run(runs.close_steps),
  revive = on_run(retries.revive_steps),
  raise = on_run(formats.raise_steps),
  resume = on_run(pauses.wake_steps),
  delete = deletion.delete,
  delete_thread = deletion.delete_thread,
  interrupt = interrupts.clear_line,
  finish_batch = function(id)
    batches.tell_if_finished(id)
  end,
  forget = journal.forget,
  map = child_runs.fill,
  start = fan_outs.start_page,
}

local function resume(name)
  local words = {}
  for word in string.gmatch(name, "%S+") do
    table.insert(words, word)
  end
  if KINDS[words[1]] then
    KINDS[words[1]](unpack(words, 2))
    chores.strike_unless_left(name)
  end
end

function resuming.carry_on(names)
  for _, name in ipairs(names) do
    local is_unfinished = chores.exists(name) -- A sweep may have done it.
    if is_unfinished and chores.must_pause() then
      chores.leave(name)
    elseif is_unfinished then
      resume(name)
    end
  end
end

-- For a sweep: does a page of the chores whose callers have fallen silent. Gives whether more is due.
function resuming.abandoned()
  local due = redis.call("ZRANGE", key.chores(), "-inf", now, "BYSCORE", "LIMIT", 0, PAGE)
  for _, name in ipairs(due) do
    if chores.must_pause() then
      break
    end
    -- Put back first, so that one which only newer code can do does not hide the rest.
    redis.call("ZADD", key.chores(), now + LEFT_FOR_NEWER_CODE, name)
    resume(name)
  end
  -- A sweep has other work, so what it leaves is for the next sweep, and not for its caller.
  local more = #due > 0 or #chores.left > 0
  for _, name in ipairs(chores.left) do
    redis.call("ZADD", key.chores(), now, name)
  end
  chores.left = {}
  return more
end

return resuming
