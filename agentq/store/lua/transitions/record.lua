-- Saves the progress of a step that goes on running.
local commits = require("commits")
local records = require("records")

return function(commit, texts)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  commits.apply(run, step, commit.progress, texts)
  return records.paused_over(run) and "paused" or true
end
