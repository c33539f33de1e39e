-- Gives the folder of a step's tree of runs, which the first step to write a file chooses.
local commits = require("commits")
local files = require("files")
local records = require("records")

return function(commit, texts, folder)
  local run, step = commits.target(commit)
  if not run then
    return nil
  end
  commits.apply(run, step, commit.progress, texts)
  local top = records.top_of(run)
  top.files = top.files or folder
  records.touch(top)
  files.keep(top)
  return top.files
end
