-- Saves the progress of a step that goes on running.
local commits = require("commits")

return function(commit, texts)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  commits.apply(run, step, commit.progress, texts)
  return true
end
