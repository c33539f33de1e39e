-- Ends a run's archive step. `revision` is what the archive has committed, if anything, and `changes` is of its thread.
local archiving = require("archiving")
local commits = require("commits")
local records = require("records")
local steps = require("steps")

return function(commit, texts, revision, changes, remembered)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  commits.apply(run, step, commit.progress, texts)
  steps.drop(run, step)
  if changes then
    archiving.note_copy(run.space, changes)
  end
  -- Otherwise it has changed meanwhile, and gets another such step.
  if revision == run.revision and records.has_ended(run) then
    archiving.note_commit(run, remembered)
  end
  return true
end
