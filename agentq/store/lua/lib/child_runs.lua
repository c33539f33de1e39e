-- Starts child runs: one for an agent that is called as a tool, or those of a map, a few at a time.
local chores = require("chores")
local events = require("events")
local formats = require("formats")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")
local windows = require("windows")

local key, field = schema.key, schema.field
local child_runs = {}

local EFFORT = 5

-- `child` is the `run` step that waits for it. `new` has its `run`, `input` and `budget`.
function child_runs.start(run, child, new)
  local child_run = new.run
  if (child_run.format or 1) > run.format then -- Or version 0.1 would end the parent, and leave this one running.
    formats.raise(run)
  end
  steps.move(run, child, "blocked")
  child.child, child.wait_code, child.reason = child_run.id, "child_run", "the child run " .. child_run.id
  events.emit(run, "step_waiting", child, { code = child.wait_code, reason = child.reason })
  for id in pairs(run.budgets or {}) do
    child_run.budgets = child_run.budgets or {}
    child_run.budgets[id] = true
  end
  child_run.parent_step, child_run.retention = child.id, run.retention
  child_run.top_batch = windows.batch_of(run)
  runs.create(child_run, new.input, new.budget)
  runs.begin(child_run)
end

local function start_item(run, step, page, item)
  local child_run = cjson.decode(page.run)
  child_run.id, child_run.key = string.sub(redis.sha1hex(child_run.id .. " " .. item.slot), 1, 32), item.key
  if item.notes then
    records.put(child_run, field.input_notes(), item.notes)
  end
  local child = {
    id = step.id .. "." .. item.slot,
    kind = "run",
    priority = windows.STARTED,
    node = page.node,
    slot = item.slot,
    asked = item.asked,
    parent = step.id,
  }
  child_runs.start(run, child, { run = child_run, input = item.input, budget = page.budget })
  chores.spend(EFFORT)
end

-- Starts the next items of a step's map, while fewer than its concurrency are under way.
function child_runs.fill(run_id, step_id)
  local run = records.load_run(run_id)
  local step = run and records.load_step(run, step_id)
  local map, page = step and step.map, nil
  while map and step.map and step.pending - map.unstarted < map.concurrency and not records.has_ended(run) do
    if chores.must_pause() then
      return chores.leave("map", run.id, step.id)
    end
    page = page or cjson.decode(redis.call("HGET", key.texts(run.space), map.page) or "false")
    if not page then
      return runs.fail_as_evicted(run, "The list of the inputs of a map")
    end
    local from, place = page, (map.started or 0) + 1
    map.started, map.unstarted = place, map.unstarted - 1
    if place == #page.items then
      map.page, map.started, page = page.next, nil, nil
      step.map = map.page and map
    end
    records.touch(run, step)
    start_item(run, step, from, from.items[place])
  end
end

return child_runs
