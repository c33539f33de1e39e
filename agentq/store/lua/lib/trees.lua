-- Each run that has child runs keeps a stream which points to the events of all its descendants, in their order.
local schema = require("schema")

local key = schema.key
local trees = {}

-- Version 0.1 does not know the stream, and would leave it for ever if it ended the run. So it always has an expiry.
local YEAR = 31536000000
local grown = {}

-- `ancestors` are ids, with spaces between them.
function trees.point(ancestors, run_id, cursor)
  for id in string.gmatch(ancestors, "%S+") do
    redis.call("XADD", key.tree(id), "*", "run", run_id, "at", cursor)
    grown[id] = true
  end
end

function trees.announce(publish)
  for id in pairs(grown) do
    local lasts = redis.call("PTTL", key.run(id))
    -- A time that has passed removes it, as befits the stream of a run that is gone.
    redis.call("PEXPIRE", key.tree(id), string.format("%.0f", lasts == -1 and YEAR or lasts))
    publish(key.has_tree_events(id))
  end
end

return trees
