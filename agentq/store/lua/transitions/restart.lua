-- Drops a held node with its journal, and puts its line of control back before the node, which it then visits anew.
-- `history` has the entry that keeps the steers which the node had taken, if there are any.
local deploys = require("deploys")
local events = require("events")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

return function(run_id, step_id, cursor, texts, by, history)
  local run = records.load_run(run_id)
  local step = run and not records.has_ended(run) and records.load_step(run, step_id)
  if not step then
    return "gone"
  elseif not deploys.is_held(step) then
    return "not_held"
  elseif step.token then
    return "on_trial"
  end
  local parent = records.load_step(run, step.parent)
  events.emit(run, "node_restarted", step, by and { by = by })
  steps.drop(run, step)
  records.save_texts(run, texts)
  for id, entry in pairs(history) do
    redis.call("HSET", schema.key.history(run.space), id, entry)
    run.head = id
    records.touch(run)
  end
  records.put(run, schema.field.step_input(parent.id), cursor)
  parent.pending = 0
  steps.wake(run, parent)
  return "restarted"
end
