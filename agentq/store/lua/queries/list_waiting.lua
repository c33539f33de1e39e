-- One page of the runs that `index` lists as waiting for `code`, and that are in the other `indexes`, newest first.
-- All are in the order of sequence numbers, so each lets the search leap over what it lacks.
local numbers = require("numbers")
local schema = require("schema")
local wait_index = require("wait_index")

local key = schema.key

local MOST_LOOKS = 1000

local function newest(index, highest, least)
  local from, to = highest and numbers.whole(highest) or "+inf", numbers.whole(least)
  local found = redis.call("ZRANGE", key.index(index), from, to, "BYSCORE", "REV", "LIMIT", 0, 1, "WITHSCORES")
  return tonumber(found[2]), found[1]
end

-- The highest number, up to this one, that may be in all of the indexes.
local function highest_shared(indexes, sequence, least)
  for _, index in ipairs(indexes) do
    sequence = sequence and newest(index, sequence, least)
  end
  return sequence
end

return function(index, code, indexes, limit, before, least)
  local runs, highest = {}, before and before - 1
  for _ = 1, MOST_LOOKS do
    local sequence, address = newest(index, highest, least)
    highest = highest_shared(indexes, sequence, least)
    if not highest then
      return { runs = runs }
    elseif highest == sequence then
      local run, newer = wait_index.find(address, code)
      if not (run or newer) then
        return { runs = runs, next = sequence + 1, is_stale = true }
      elseif run and #runs == limit then
        return { runs = runs, next = sequence + 1 }
      end
      runs[#runs + 1], highest = run, sequence - 1
    end
  end
  return { runs = runs, next = highest + 1 }
end
