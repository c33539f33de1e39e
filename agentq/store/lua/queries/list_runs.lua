-- One page of the runs that are in every given index, newest first. It reads a bounded part of the smallest index.
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key = schema.key

local function is_in_all(indexes, id)
  for place = 2, #indexes do
    if not redis.call("ZSCORE", key.index(indexes[place]), id) then
      return false
    end
  end
  return true
end

return function(indexes, limit, before, least)
  table.sort(indexes, function(one, other)
    return redis.call("ZCARD", key.index(one)) < redis.call("ZCARD", key.index(other))
  end)
  local most = #indexes == 1 and limit or math.max(limit, 1000)
  local newest, oldest = before and "(" .. before or "+inf", numbers.whole(least)
  local scanned =
    redis.call("ZRANGE", key.index(indexes[1]), newest, oldest, "BYSCORE", "REV", "LIMIT", 0, most + 1, "WITHSCORES")

  local runs = {}
  for place = 1, #scanned, 2 do
    if #runs == limit or place > most * 2 then
      return { runs = runs, next = tonumber(scanned[place - 1]) }
    end
    if is_in_all(indexes, scanned[place]) then
      runs[#runs + 1] = records.find_run(scanned[place])
    end
  end
  return { runs = runs }
end
