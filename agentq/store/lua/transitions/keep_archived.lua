-- Keeps runs, threads and batches in Redis for a reader. Gives those of which a part must come from the archive.
local archiving = require("archiving")
local records = require("records")
local schema = require("schema")

return function(kind, ids)
  local missing = {}
  for _, id in ipairs(ids) do
    local is_there
    if kind == "run" then
      local run = records.load_run(id)
      is_there = run and archiving.keep(run)
    else
      is_there = archiving.keep_group(kind, id, schema.GROUP_KEPT)
    end
    if not is_there then
      table.insert(missing, id)
    end
  end
  return missing
end
