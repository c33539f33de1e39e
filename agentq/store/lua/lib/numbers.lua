-- The time, and numbers as Redis's commands need them.
local numbers = {}

local time = redis.call("TIME")
numbers.now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Redis 7.2.0 to 7.2.4 would pass 100000000 on as 1e+8, which no command that takes a whole number accepts.
function numbers.whole(number)
  return string.format("%.0f", number)
end

return numbers
