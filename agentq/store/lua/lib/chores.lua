-- Redis serves nobody else while a script runs, so a script does only so much. What is left is written down as a chore.
-- Its caller goes on with that at once, and a sweep does if the caller falls silent. `resuming` has the kinds of chore.
local numbers = require("numbers")
local schema = require("schema")

local key = schema.key
local chores = {
  left = {}, -- The names of those that the caller is to go on with.
}

-- The unit of effort is what it takes to close one step, which is about ten commands.
local ALLOWANCE = 500
local PATIENCE = 2000
local effort, is_left = 0, {}

function chores.spend(amount)
  effort = effort + amount
end

function chores.spend_all()
  chores.spend(ALLOWANCE)
end

function chores.must_pause()
  return effort >= ALLOWANCE
end

-- A chore's name is its kind and its arguments, with spaces between them.
function chores.leave(...)
  local name = table.concat({ ... }, " ")
  if not is_left[name] then
    redis.call("ZADD", key.chores(), numbers.now + PATIENCE, name)
    table.insert(chores.left, name)
    is_left[name] = true
  end
end

function chores.exists(...)
  return redis.call("ZSCORE", key.chores(), table.concat({ ... }, " ")) and true
end

function chores.strike_unless_left(name)
  if not is_left[name] then
    redis.call("ZREM", key.chores(), name)
  end
end

return chores
