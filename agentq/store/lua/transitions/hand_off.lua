-- Gives a run to another agent, whose dispatcher goes on from `cursor` on that agent's queue. Its thread stays there.
-- `to` is the record that a new run of that agent would have, with this run's `handed_by` and `submitted_to`.
local commits = require("commits")
local formats = require("formats")
local journal = require("journal")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local key, field = schema.key, schema.field

local function list_under(run, agent)
  local index = schema.index.agent(agent)
  if not string.find(run.indexes .. " ", " " .. index .. " ", 1, true) then
    run.indexes = run.indexes .. " " .. index
    redis.call("ZADD", key.index(index), run.sequence, run.id)
  end
end

return function(commit, texts, to, cursor)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  formats.raise(run)
  commits.apply(run, step, commit.progress, texts)
  steps.move(run, step, "blocked") -- This takes it out of its lane and window, which go by its queue.
  for _, name in ipairs({ "agent", "queue", "model", "endpoint", "echo", "handed_by", "submitted_to" }) do
    run[name] = to[name]
  end
  run.holder = nil
  list_under(run, run.agent)
  if run.in_thread then
    redis.call("HSET", key.thread(run.space), field.holder(), run.agent)
  end
  journal.clear(run, step)
  records.put(run, field.step_input(step.id), cursor)
  step.name, step.queue, step.lost = run.agent .. ".dispatch", run.queue, nil
  steps.wake(run, step)
  return true
end
