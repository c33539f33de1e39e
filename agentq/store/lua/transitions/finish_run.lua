-- Ends the whole run on a step's word. After a failure the step stays, with its journal, for a retry.
local commits = require("commits")
local records = require("records")
local runs = require("runs")
local schema = require("schema")

return function(commit, texts, status, output, notes, failure)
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
  runs.finish(run, status, output, failure)
  return true
end
