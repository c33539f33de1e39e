-- Raises a running tree of runs to format 2, which keeps version 0.1 away from it. See `FORMAT` in the schema.
local chores = require("chores")
local lines = require("lines")
local records = require("records")
local runs = require("runs")
local schema = require("schema")

local key, field = schema.key, schema.field
local formats = {}

local function mark(run)
  run.format, run.raising = schema.FORMAT_2, {}
  if run.in_thread then
    redis.call("HSET", key.thread(run.space), field.format(), run.format)
  end
  records.touch(run)
end

-- A large tree is raised in pages, and between them version 0.1 may end a child run without telling its newer parent.
local function raise_step(run, step)
  local child_run = step.child and records.find_run(step.child)
  if not child_run or child_run.format >= schema.FORMAT_2 then
    return step.line and lines.keep_from_old_code(run, step)
  end
  mark(child_run)
  formats.raise_steps(child_run)
  if step.state == "blocked" and records.has_ended(child_run) then
    runs.tell_parent(child_run, records.get(child_run, field.output()))
  end
  return true
end

function formats.raise_steps(run)
  if not run.raising then
    return
  elseif records.walk_steps(run, run.raising, raise_step) then
    run.raising = nil
  else
    chores.leave("raise", run.id)
  end
  records.touch(run)
end

-- Call it before storing a shape that version 0.1 would misread. The run and those above it are raised at once.
function formats.raise(run)
  if run.format >= schema.FORMAT_2 then
    return
  end
  mark(run)
  local parent_run = run.parent and records.find_run(run.parent)
  if parent_run then
    formats.raise(parent_run)
  end
  formats.raise_steps(run)
end

return formats
