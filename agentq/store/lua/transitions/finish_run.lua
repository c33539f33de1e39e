-- Ends the whole run on a step's word. After a failure the step stays, with its journal, for a retry.
local commits = require("commits")
local events = require("events")
local records = require("records")
local runs = require("runs")
local schema = require("schema")

return function(commit, texts, status, output, notes, failure, raised)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  if output then
    commits.mark_started(run, step)
  end
  commits.apply(run, step, commit.progress, texts)
  if notes then
    records.put(run, schema.field.output_notes(), notes)
  end
  if raised then
    failure.raised_at = events.emit(run, "_raised", step, raised)
  end
  runs.finish(run, status, output, failure)
  return true
end
