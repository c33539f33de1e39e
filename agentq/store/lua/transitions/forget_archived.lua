-- Removes what Redis still knows of runs that are only in the archive. Each has an `id`, and maybe an `idempotency`.
local schema = require("schema")

local key = schema.key

return function(runs)
  for _, run in ipairs(runs) do
    redis.call("DEL", key.archived_run(run.id))
    if run.idempotency and redis.call("GET", key.idempotency(run.idempotency)) == run.id then
      redis.call("DEL", key.idempotency(run.idempotency))
    end
  end
end
