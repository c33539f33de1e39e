-- Sequence numbers rise with time, so those of the runs that were created in a period are found by halving.
-- Gives bounds that may be too wide, since a run that has just expired is still listed and has no time.
local records = require("records")
local schema = require("schema")

local function at_rank(rank)
  local found = redis.call("ZRANGE", schema.key.index("all"), rank, rank, "WITHSCORES")
  return found[1], tonumber(found[2])
end

-- The sequence numbers on either side of a time.
local function around(time, unknown_is_earlier)
  local low, high, earlier, later = 0, redis.call("ZCARD", schema.key.index("all")), nil, nil
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id, sequence = at_rank(middle)
    local run = records.find_run(id)
    if run and run.created < time or not run and unknown_is_earlier then
      low, earlier = middle + 1, sequence
    else
      high, later = middle, sequence
    end
  end
  return earlier, later
end

return function(since, until_time)
  return {
    least = since and (around(since, false) or 0) + 1,
    before = until_time and select(2, around(until_time, true)),
  }
end
