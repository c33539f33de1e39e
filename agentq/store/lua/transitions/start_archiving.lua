-- From now on these agents' runs are archived as they end, and so are those that have ended.
local catching_up = require("catching_up")
local numbers = require("numbers")
local schema = require("schema")

local key = schema.key

-- The archive lists runs by their sequence numbers, which must go on rising after a Redis has lost its data. At ten to
-- the millisecond they stay ahead of any fleet's, and within the 14 digits that a script's JSON keeps.
local PER_MILLISECOND = 10

return function(agents, retention)
  for _, agent in ipairs(agents) do
    redis.call("SADD", key.archiving(), agent)
  end
  catching_up.start(retention)
  local least = numbers.now * PER_MILLISECOND
  if tonumber(redis.call("GET", key.sequence()) or 0) < least then
    redis.call("SET", key.sequence(), numbers.whole(least))
  end
end
