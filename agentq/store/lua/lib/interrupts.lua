-- Cancels the runs that stand before a newer one in its thread's line.
local chores = require("chores")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local threads = require("threads")

local key = schema.key
local interrupts = {}

local INTERRUPTED = "A newer run of its thread interrupted it."

local function first_in_line(space)
  while true do
    local id = redis.call("LINDEX", key.thread_line(space), 0)
    local run = id and records.load_run(id)
    if run or not id then
      return run
    end
    redis.call("LREM", key.thread_line(space), 1, id) -- It was evicted.
  end
end

-- `sequence` and `id` are those of the newer run. A chore that version 0.1 has left has no `id`.
-- Each run that is cancelled leaves its opening message in the thread.
function interrupts.clear_line(space, sequence, id)
  local newer = id and records.find_run(id)
  local failure = { code = "cancelled", message = INTERRUPTED, by = newer and newer.submitted_by or nil }
  local run = first_in_line(space)
  while run and run.sequence < tonumber(sequence) do
    if chores.must_pause() then
      return chores.leave("interrupt", space, sequence, id)
    end
    if not run.head or run.head == threads.head(space) then -- It has added nothing yet.
      threads.add_opening(run)
    end
    runs.finish_alone(run, "cancelled", nil, failure)
    run = first_in_line(space)
  end
  local root = run and not run.started and records.load_step(run, records.ROOT)
  if root and root.state == "blocked" then
    runs.begin(run)
  end
end

return interrupts
